"""A file's format is known by its first bytes, whatever its name."""

import re
from typing import Literal

from regspec.errors import DataError

Format = Literal["text", "workbook", "parquet", "dta", "sav", "por", "sas7bdat", "xport", "r"]

# No signature lies further into a file, though ARFF's may follow pages of comments.
SIGNATURE_BYTES = 1 << 16

_READ: dict[Format, bytes] = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1.*?\0",
    "dta": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "sav": rb"\$FL[23]@",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "r": rb"RD[XA][23]\r?\n|X\n\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n(?:131840|197888)\r?\n",
}

_BLANK = rb"(?:\xef\xbb\xbf)?\s*+"
_NOT_READ = {
    "an ARFF file": _BLANK + rb"(?:%[^\r\n]*+\s*+)*+(?i:@relation)\s",
    "a JSON file": _BLANK + rb'(?:\[\s*+)?\{\s*+"(?:[^"\\\n]|\\.)*+"\s*+:|' + _BLANK + rb"\[\s*+\[",
    "an HTML page": _BLANK + rb"(?i:<!doctype html|<html|<table[\s>])",
    "an XML file": _BLANK + rb"<\?xml",
    "a PDF document": rb"%PDF-",
    "a Feather or Arrow file": rb"ARROW1|FEA1\0",
    "an ORC file": rb"ORC[\0-\x08\x11]",
    "an Avro file": rb"Obj\x01",
    "an SQLite database": rb"SQLite format 3\0",
    "an Access database": rb"\0\x01\0\0Standard (?:Jet|ACE) DB",
    "a dBase file": rb"[\x03\x30\x83].[\x01-\x0c][\x01-\x1f].{8}\0\0",
    "an HDF5 file": rb"\x89HDF\r\n",
    "a NetCDF file": rb"CDF[\x01\x02\x05]",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a NumPy file": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a SAS catalogue of formats": rb"\0{12}\xc2\xea\x81\x63",
    "a SAS CPORT file": rb"\*\*COMPRESSED\*\*",
    "an encrypted SPSS file": rb".{8}ENCRYPTEDSAV",
    "a Zstandard archive": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a\x07",
    "a tar archive": rb".{257}ustar[\0 ]",
}


def format_of(content: bytes, name: str) -> Format:
    """Return the format of an unpacked file. One that regspec knows but does not read is an error."""
    opening = content[:SIGNATURE_BYTES]
    for format, signature in _READ.items():
        if re.match(signature, opening, re.DOTALL):
            return format
    for description, signature in _NOT_READ.items():
        if re.match(signature, opening, re.DOTALL):
            raise DataError(f"{name} is {description}, which regspec cannot read. Save it as CSV or Parquet.")
    return "text"
