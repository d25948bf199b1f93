"""This turns a kernel's commonest statements into a few LLVM instructions each, with numba's meaning.

numba's own forms serve any array and any iterator, and pass every value through memory. Writing them out, and
then having LLVM simplify them, would be most of the time to compile. What is not here is left to numba.
"""

import operator
from collections import Counter
from typing import Any

from llvmlite.ir import InsertValue, IRBuilder, PhiInstr
from numba import types
from numba.core import cgutils, ir
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs
from numba.core.lowering import Lower

_ZERO = cgutils.intp_t(0)
_ONE = cgutils.intp_t(1)
_RANGE = types.range_state64_type


class _FoldingBuilder(IRBuilder):  # type: ignore[misc]
    """This writes LLVM's instructions, but none to take from a structure a field that it has just put in."""

    def extract_value(self, structure: Any, path: Any, name: str = "") -> Any:
        position, *within = path if isinstance(path, list | tuple) else [path]
        while isinstance(structure, InsertValue) and len(structure.indices) == 1:
            if structure.indices[0] == position:
                return self.extract_value(structure.value, within) if within else structure.value
            structure = structure.aggregate
        return super().extract_value(structure, path, name)


class BriefLower(Lower):  # type: ignore[misc]
    """Each method takes the place of numba's. A variable has a `name`, and a value is one of LLVM's."""

    def setup_function(self, descriptor: Any) -> None:
        super().setup_function(descriptor)
        self.builder = _FoldingBuilder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)

    def post_lower(self) -> None:
        super().post_lower()
        _drop_unused_structures(self.function)

    def _find_singly_assigned_variable(self) -> None:
        """List the variables that need no memory, as their one assignment comes before every use."""
        assignments: Counter[str] = Counter()
        home = {}
        for label, block in self.blocks.items():
            for assignment in block.find_insts(ir.Assign):
                assignments[assignment.target.name] += 1
                home[assignment.target.name] = label
        single = {name for name, count in assignments.items() if count == 1}
        dominators = compute_cfg_from_blocks(self.blocks).dominators()
        for label, used in compute_use_defs(self.blocks).usemap.items():
            earlier = {other for other in dominators.get(label, ()) if other < label}
            single -= {name for name in used if home.get(name) not in earlier}
        self._singly_assigned_vars = single
        self._blk_local_varmap: dict[str, Any] = {}

    def lower_expr(self, result_type: Any, expression: Any) -> Any:
        if expression.op == "call" and result_type == _RANGE:
            return self._range(expression.args)
        if expression.op == "getiter" and self.typeof(expression.value.name) == _RANGE:
            return self._start_loop(expression.value, result_type)
        if expression.op == "iternext" and self.typeof(expression.value.name) == _RANGE.iterator_type:
            return self._next_in_loop(expression.value, result_type)
        if expression.op in ("pair_first", "pair_second"):
            position = 0 if expression.op == "pair_first" else 1
            return self.builder.extract_value(self.loadvar(expression.value.name), position)
        return super().lower_expr(result_type, expression)

    def lower_binop(self, result_type: Any, expression: Any, operation: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        kind = signature.return_type
        right_type = self.typeof(expression.rhs.name)
        is_literal = isinstance(right_type, types.IntegerLiteral)
        if operation is operator.pow and is_literal and right_type.literal_value > 0:
            multiply = self.context.get_function(operator.mul, kind(kind, kind))
            result = base = self._value(expression.lhs, kind)
            for _ in range(right_type.literal_value - 1):
                result = multiply(self.builder, (result, base))
        elif operation is operator.contains:
            return super().lower_binop(result_type, expression, operation)
        else:
            left = self._value(expression.lhs, signature.args[0])
            right = self._value(expression.rhs, signature.args[1])
            result = self.context.get_function(operation, signature)(self.builder, (left, right))
        return self.context.cast(self.builder, result, kind, result_type)

    def lower_getitem(self, result_type: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not self._is_contiguous_part(array, index):
            return super().lower_getitem(result_type, expression, array, index, signature)
        array_type = self.typeof(array.name)
        address, shape = self._locate(array, index)
        if shape:
            result = self._view(array, address, shape, signature.return_type)
        else:
            result = self.context.unpack_value(
                self.builder, array_type.dtype, address, _alignment(array_type)
            )
        return self.context.cast(self.builder, result, signature.return_type, result_type)

    def lower_setitem(self, array: Any, index: Any, element: Any, signature: Any) -> None:
        array_type = self.typeof(array.name)
        if self._is_contiguous_part(array, index):
            address, shape = self._locate(array, index)
            if not shape:
                value = self._value(element, array_type.dtype)
                self.context.pack_value(
                    self.builder, array_type.dtype, value, address, _alignment(array_type)
                )
                return
        super().lower_setitem(array, index, element, signature)

    def _value(self, variable: Any, kind: Any) -> Any:
        """Return a variable's value, converted to a type."""
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _field(self, variable: Any, field: str, *within: int) -> Any:
        """Return a field of the structure by which numba holds an array, a range or an iterator."""
        position = self.context.data_model_manager[self.typeof(variable.name)].get_field_position(field)
        return self.builder.extract_value(self.loadvar(variable.name), [position, *within])

    def _structure(self, kind: Any, **fields: Any) -> Any:
        """Return such a structure, with 0 in the fields that are not given."""
        model = self.context.data_model_manager[kind]
        structure = self.context.get_constant_null(kind)
        for field, value in fields.items():
            structure = self.builder.insert_value(structure, value, model.get_field_position(field))
        return structure

    def _range(self, arguments: list[Any]) -> Any:
        values = [self._value(argument, types.int64) for argument in arguments]
        if len(values) == 1:
            return self._structure(_RANGE, stop=values[0], step=_ONE)
        step = values[2] if len(values) == 3 else _ONE
        return self._structure(_RANGE, start=values[0], stop=values[1], step=step)

    def _start_loop(self, bounds: Any, iterator_type: Any) -> Any:
        counter = cgutils.alloca_once_value(self.builder, self._field(bounds, "start"))
        stop = self._field(bounds, "stop")
        return self._structure(iterator_type, iter=counter, stop=stop, step=self._field(bounds, "step"))

    def _next_in_loop(self, iterator: Any, pair_type: Any) -> Any:
        """Advance the counter, and return its old value with whether that is within the range."""
        builder = self.builder
        counter = self._field(iterator, "iter")
        stop = self._field(iterator, "stop")
        step = self._field(iterator, "step")
        number = builder.load(counter)
        builder.store(builder.add(number, step, flags=["nsw"]), counter)
        rises = builder.icmp_signed(">", step, _ZERO)
        within = builder.select(
            rises, builder.icmp_signed("<", number, stop), builder.icmp_signed(">", number, stop)
        )
        return self._structure(pair_type, first=number, second=within)

    def _is_contiguous_part(self, array: Any, index: Any) -> bool:
        """Say whether this indexes a C-ordered array by integers, of which the last may be a plain slice."""
        array_type = self.typeof(array.name)
        if not isinstance(array_type, types.Array) or array_type.layout != "C":
            return False
        index_type = self.typeof(index.name)
        kinds = list(index_type) if isinstance(index_type, types.BaseTuple) else [index_type]
        if kinds and types.unliteral(kinds[-1]) == types.slice2_type:
            kinds.pop()
        return all(isinstance(kind, types.Integer) for kind in kinds)

    def _locate(self, array: Any, index: Any) -> tuple[Any, list[Any]]:
        """Return the address and the shape of such a part. That of a single element is empty."""
        builder = self.builder
        index_type = self.typeof(index.name)
        if isinstance(index_type, types.BaseTuple):
            indices = list(
                zip(index_type, cgutils.unpack_tuple(builder, self.loadvar(index.name)), strict=True)
            )
        else:
            indices = [(index_type, self.loadvar(index.name))]
        offset = None
        shape = []
        for axis in range(self.typeof(array.name).ndim):
            length = self._field(array, "shape", axis)
            if offset is not None:
                offset = builder.mul(offset, length)
            if axis >= len(indices):
                shape.append(length)
                continue
            kind, value = indices[axis]
            if isinstance(kind, types.Integer):
                first = self._position(kind, value, length, axis)
            else:
                first = self._clipped(self._from_end(builder.extract_value(value, 0), length), _ZERO, length)
                stop = self._clipped(self._from_end(builder.extract_value(value, 1), length), first, length)
                shape.append(builder.sub(stop, first))
            offset = first if offset is None else builder.add(offset, first)
        return builder.gep(self._field(array, "data"), [offset]), shape

    def _position(self, kind: Any, index: Any, length: Any, axis: int) -> Any:
        """Return the position on an axis that an integer stands for."""
        position = self.context.cast(self.builder, index, kind, types.intp)
        may_be_negative = kind.literal_value < 0 if isinstance(kind, types.IntegerLiteral) else kind.signed
        if may_be_negative:
            position = self._from_end(position, length)
        if self.context.enable_boundscheck:
            cgutils.do_boundscheck(self.context, self.builder, position, length, axis)
        return position

    def _from_end(self, index: Any, length: Any) -> Any:
        """Count a negative index from the end."""
        builder = self.builder
        return builder.select(builder.icmp_signed("<", index, _ZERO), builder.add(index, length), index)

    def _clipped(self, value: Any, low: Any, high: Any) -> Any:
        builder = self.builder
        raised = builder.select(builder.icmp_signed("<", value, low), low, value)
        return builder.select(builder.icmp_signed(">", raised, high), high, raised)

    def _view(self, array: Any, address: Any, shape: list[Any], view_type: Any) -> Any:
        """Return a view of an array, which has its last axes."""
        builder = self.builder
        size = shape[0]
        for length in shape[1:]:
            size = builder.mul(size, length)
        axes = range(self.typeof(array.name).ndim)[-len(shape) :]
        return self._structure(
            view_type,
            data=address,
            nitems=size,
            itemsize=self._field(array, "itemsize"),
            shape=cgutils.pack_array(builder, shape),
            strides=cgutils.pack_array(builder, [self._field(array, "strides", axis) for axis in axes]),
        )


def _drop_unused_structures(function: Any) -> None:
    """Remove the instructions that fill in a structure which, after folding, nothing reads."""
    instructions = [instruction for block in function.blocks for instruction in block.instructions]
    readers = [instruction for instruction in instructions if not isinstance(instruction, InsertValue)]
    read = set()
    while readers:
        reader = readers.pop()
        values = [value for value, _ in reader.incomings] if isinstance(reader, PhiInstr) else reader.operands
        for value in values:
            if isinstance(value, InsertValue) and value not in read:
                read.add(value)
                readers.append(value)
    for block in function.blocks:
        block.instructions[:] = [
            each for each in block.instructions if each in read or not isinstance(each, InsertValue)
        ]


def _alignment(array_type: Any) -> int | None:
    return None if array_type.aligned else 1
