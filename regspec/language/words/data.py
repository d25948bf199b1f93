"""The words of a spec file's data = line."""

from regspec.language.values import REQUIRED, Either, Label, OneOf, Option, Several, String, Word, whole

TABLE = Word(
    "table",
    (
        Option("file", String(), REQUIRED, "relative to the spec file"),
        Option("sep", String(), help='the separator; "\\t" is a tab'),
        Option("decimal", String(), help="the decimal mark"),
        Option("na", Several(Label()), help="more marks for a missing value"),
        Option("sheet", Either(whole(1), String()), help="a workbook's sheet, by name or counted from 1"),
        Option("skip", whole(0), help="lines above the header"),
        Option("encoding", String(), help="the text encoding"),
    ),
    "a data file, with what the reader cannot know",
)
DATA = Option("data", Either(String(), OneOf(TABLE, bare=False)), help="the data for every model of a file")
