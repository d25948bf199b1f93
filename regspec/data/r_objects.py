"""R's serialisation format is parsed here, following section 1.8 of "R Internals". Nothing in it is run.

Only vectors, lists and their attributes are kept. Functions, environments and byte code are passed over.
The format has no lengths to skip by, and Python's readers of it stop at a saved `glm` or a raw vector, so a
data frame beside one could not be reached with them.
"""

import codecs
import io
from collections.abc import Generator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from regspec import limits
from regspec.errors import DataError

NA_INTEGER = -(2**31)
# This replaces the class of a compact sequence that must not be written out.
TOO_LONG = "too long"

# A step of reading yields each step within it, is sent that step's result, and returns its own.
_Step: TypeAlias = Generator[Any, Any, Any]
_SAVE_ALONE = "Save the data frame alone, with saveRDS()"


class RType(IntEnum):
    """These are the codes of the types, and of the marks that stand in their place."""

    SYMBOL = 1
    PAIRLIST = 2
    CLOSURE = 3
    ENVIRONMENT = 4
    PROMISE = 5
    CALL = 6
    SPECIAL = 7
    BUILTIN = 8
    STRING = 9
    LOGICAL = 10
    INTEGER = 13
    DOUBLE = 14
    COMPLEX = 15
    CHARACTER = 16
    DOTS = 17
    LIST = 19
    EXPRESSION = 20
    BYTE_CODE = 21
    EXTERNAL_POINTER = 22
    WEAK_REFERENCE = 23
    RAW = 24
    S4 = 25
    ALTREP = 238
    PAIRLIST_WITH_ATTRIBUTES = 239
    CALL_WITH_ATTRIBUTES = 240
    BASE_ENVIRONMENT = 241
    EMPTY_ENVIRONMENT = 242
    REPEAT_REFERENCE = 243
    REPEAT_DEFINITION = 244
    PERSISTENT = 247
    PACKAGE = 248
    NAMESPACE = 249
    BASE_NAMESPACE = 250
    MISSING_ARGUMENT = 251
    UNBOUND = 252
    GLOBAL_ENVIRONMENT = 253
    NULL = 254
    REFERENCE = 255


_PAIRS = {RType.PAIRLIST, RType.CLOSURE, RType.PROMISE, RType.CALL, RType.DOTS}
_PAIRS_WITH_ATTRIBUTES = {RType.PAIRLIST_WITH_ATTRIBUTES, RType.CALL_WITH_ATTRIBUTES}
_PAIRS_IN_BYTE_CODE = {RType.PAIRLIST, RType.CALL, RType.REPEAT_DEFINITION, *_PAIRS_WITH_ATTRIBUTES}

# Each object opens with one integer: its type in the lowest byte, and then these flags.
_TYPE = 0xFF
_HAS_ATTRIBUTES = 1 << 9
_HAS_TAG = 1 << 10
_IS_LATIN1 = 1 << 14
_IS_UTF8 = 1 << 15


@dataclass(slots=True)
class RObject:
    """An object's value is an array, a list of objects or of strings, or a pairlist's (tag, object) pairs.

    A string is None if it is NA, and bytes if it could not be decoded. The value of an ALTREP object, which
    is R's compact form of a vector, is the name of its class and its state.
    """

    type: RType
    value: Any = None
    attributes: dict[str, "RObject"] = field(default_factory=dict)


class _BinaryStream:
    """The usual form has big-endian numbers."""

    def __init__(self, source: io.BytesIO) -> None:
        self.source = source

    def string(self, length: int) -> bytes:
        content = self.source.read(length)
        if len(content) != length:
            raise EOFError
        return content

    def raw(self, length: int) -> None:
        self.string(length)

    def integer(self) -> int:
        return int.from_bytes(self.string(4), "big", signed=True)

    def integers(self, count: int) -> NDArray[Any]:
        return np.frombuffer(self.string(4 * count), ">i4").astype(np.int64)

    def doubles(self, count: int) -> NDArray[Any]:
        return np.frombuffer(self.string(8 * count), ">f8").astype(float)


class _AsciiStream(_BinaryStream):
    """With `ascii = TRUE`, each number or string has a line."""

    def _line(self) -> bytes:
        line = self.source.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return line.rstrip(b"\r\n")

    def string(self, length: int) -> bytes:
        escaped = self._line().replace(rb"\?", b"?")
        return codecs.decode(escaped, "unicode_escape").encode("latin-1")

    def raw(self, length: int) -> None:
        for _ in range(length):
            self._line()

    def integer(self) -> int:
        line = self._line()
        return NA_INTEGER if line == b"NA" else int(line)

    def integers(self, count: int) -> NDArray[Any]:
        return np.array([self.integer() for _ in range(count)], np.int64)

    def doubles(self, count: int) -> NDArray[Any]:
        texts = (self._line().decode().replace("NA", "NaN") for _ in range(count))
        return np.array([float.fromhex(text) if "x" in text else float(text) for text in texts])


def parse(content: bytes, encoding: str | None, bytes_for_sequences: int) -> RObject:
    """Return the object in an .rds file, or the pairlist of those in an .rda. Raises EOFError if cut short.

    `encoding` is that of the strings that R has not marked, in place of the one that the file names.
    Compact sequences that would together unpack to more than `bytes_for_sequences` are marked TOO_LONG.
    """
    source = io.BytesIO(content)
    if content.startswith(b"RD"):
        source.readline()
    stream = _AsciiStream(source) if source.readline().startswith(b"A") else _BinaryStream(source)
    version, _writer, _oldest_reader = stream.integers(3)
    native = stream.string(stream.integer()).decode() if version >= 3 else "utf-8"
    return _completed(_Parser(stream, encoding or native, bytes_for_sequences).object())


def _completed(first: _Step) -> RObject:
    """Run a step and all within it on a stack of our own, since Python's is too short for a long formula."""
    stack = [first]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
        if len(stack) > limits.R_NESTING:
            raise DataError(f"it is nested deeper than the limit of {limits.R_NESTING:,}. {_SAVE_ALONE}")
    found: RObject = result
    return found


class _Parser:
    """The methods that return a step read an inner object with `yield self.object()`."""

    def __init__(self, stream: _BinaryStream, encoding: str, bytes_for_sequences: int) -> None:
        self.stream = stream
        self.bytes_for_sequences = bytes_for_sequences
        self.objects_read = 0
        self.encoding = encoding
        self.references: list[RObject] = []

    def object(self, flags: int | None = None) -> _Step:
        """Read the next object, whose flags may have been read already."""
        if flags is None:
            flags = self.stream.integer()
        self._require_room(1)
        self.objects_read += 1
        type = RType(flags & _TYPE)
        if type == RType.REFERENCE:
            return self.references[(flags >> 8 or self.stream.integer()) - 1]
        if type in _PAIRS:
            return RObject(type, (yield from self._pairs(flags)))
        found = RObject(type)
        yield from self._read_value(found, flags)
        if type == RType.ALTREP or flags & _HAS_ATTRIBUTES:
            found.attributes = dict((yield self.object()).value or ())
        return found

    def _read_value(self, found: RObject, flags: int) -> _Step:
        stream = self.stream
        match found.type:
            case RType.LOGICAL | RType.INTEGER:
                found.value = stream.integers(self._length())
            case RType.DOUBLE:
                found.value = stream.doubles(self._length())
            case RType.COMPLEX:
                found.value = stream.doubles(2 * self._length()).view(complex)
            case RType.CHARACTER:
                found.value = [self._string(stream.integer()) for _ in range(self._length())]
            case RType.LIST | RType.EXPRESSION:
                length = self._length()
                self._require_room(length)
                found.value = []
                for _ in range(length):
                    found.value.append((yield self.object()))
            case RType.STRING:
                found.value = self._string(flags)
            case RType.SYMBOL:
                found.value = (yield self.object()).value
                self.references.append(found)
            case RType.ALTREP:
                _, class_name = (yield self.object()).value[0]
                state = yield self.object()
                found.value = self._form(class_name.value, state), state
            case RType.RAW:
                stream.raw(self._length())
            case RType.SPECIAL | RType.BUILTIN:
                stream.string(stream.integer())
            case RType.ENVIRONMENT:
                self.references.append(found)
                stream.integer()  # whether it is locked
                yield from self._skip(4)  # its enclosure, frame, hash table and attributes
            case RType.NAMESPACE | RType.PACKAGE | RType.PERSISTENT:
                stream.integer()  # always 0
                yield from self._skip(stream.integer())
                self.references.append(found)
            case RType.EXTERNAL_POINTER:
                self.references.append(found)
                yield from self._skip(2)  # the object that it protects, and its tag
            case RType.WEAK_REFERENCE:
                self.references.append(found)
            case RType.BYTE_CODE:
                stream.integer()  # how many calls are repeated
                yield self._skip_byte_code()

    def _length(self) -> int:
        length = self.stream.integer()
        if length == -1:
            high, low = self.stream.integers(2).tolist()
            length = int((high << 32) + low % 2**32)
        if length < 0:
            raise ValueError("a length is negative")
        return length

    def _require_room(self, objects: int) -> None:
        if self.objects_read + objects > limits.R_OBJECTS:
            raise DataError(f"it holds more than the limit of {limits.R_OBJECTS:,} objects. {_SAVE_ALONE}")

    def _form(self, class_name: str, state: RObject) -> str:
        """A sequence such as 1:1e9 takes a few bytes in a file, and gigabytes once it is written out."""
        if class_name not in ("compact_intseq", "compact_realseq"):
            return class_name
        size = 8 * state.value[0]
        if not 0 <= size <= self.bytes_for_sequences:
            return TOO_LONG
        self.bytes_for_sequences -= size
        return class_name

    def _string(self, flags: int) -> str | bytes | None:
        length = self.stream.integer()
        if length == -1:
            return None
        content = self.stream.string(length)
        if flags & _IS_LATIN1:
            # R takes Latin-1 to mean its Windows extension.
            return content.decode("cp1252", "replace")
        try:
            return content.decode("utf-8" if flags & _IS_UTF8 or content.isascii() else self.encoding)
        except (UnicodeDecodeError, LookupError):
            return content

    def _pairs(self, flags: int) -> _Step:
        """Read a pairlist in a loop, since a workspace is one with a link for each object."""
        pairs = []
        while flags & _TYPE in _PAIRS:
            if flags & _HAS_ATTRIBUTES:
                yield self.object()
            tag = (yield self.object()).value if flags & _HAS_TAG else None
            pairs.append((tag, (yield self.object())))
            flags = self.stream.integer()
        last = yield self.object(flags)
        if last.type != RType.NULL:
            pairs.append((None, last))
        return pairs

    def _skip(self, count: int) -> _Step:
        for _ in range(count):
            yield self.object()

    def _skip_byte_code(self) -> _Step:
        yield self.object()  # the instructions
        for _ in range(self.stream.integer()):
            type = self.stream.integer()
            if type == RType.BYTE_CODE:
                yield self._skip_byte_code()
            else:
                yield self._skip_constant(type)

    def _skip_constant(self, type: int) -> _Step:
        """Byte code writes its calls in a form of its own, so that a repeated one is stored once."""
        while type in _PAIRS_IN_BYTE_CODE:
            if type == RType.REPEAT_DEFINITION:
                self.stream.integer()  # its number
                type = self.stream.integer()
            if type in _PAIRS_WITH_ATTRIBUTES:
                yield self.object()
            yield self.object()  # the tag
            yield self._skip_constant(self.stream.integer())
            type = self.stream.integer()
        if type == RType.REPEAT_REFERENCE:
            self.stream.integer()
        else:
            yield self.object()
