"""This sets models side by side in LaTeX. The file needs no package, and compiles alone or
under \\\\input."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TypeVar

from regspec.errors import printable
from regspec.reports.side_by_side import Cell, Line, SideBySide

Item = TypeVar("Item")

# A larger table is cut into several, each of which fits a page.
MODELS_PER_TABLE = 5
MOST_ESTIMATES = 16
# A longer name is wrapped, in a column of a fixed width.
LONGEST_NAME = 24
LONGEST_HEADING = 16

# \@nodocument is \relax from \begin{document} on, so this tells a file by itself from one that is input.
_OPENING = r"""% Compile this file by itself, or \input it in a paper.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\regspecend{}
\else
  \documentclass{article}
  \setlength{\textwidth}{18cm}\setlength{\oddsidemargin}{-1cm}
  \setlength{\textheight}{23cm}\setlength{\topmargin}{-1.5cm}
  \def\regspecend{\end{document}}
  \begin{document}
\fi
% pdfLaTeX has no glyph for most scripts, and prints the character's number. XeLaTeX and LuaLaTeX set it.
\providecommand{\regspecchar}[1]{\ifdefined\Umathcode\symbol{"#1}\else[U+#1]\fi}"""
_SPECIAL = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"$\sim$",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    '"': r'\texttt{"}',
    "`": r"\textasciigrave{}",
    "-": "-{}",
    "²": "$^2$",
    "³": "$^3$",
    "µ": r"$\mu$",
    "°": r"$^\circ$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "λ": r"$\lambda$",
}
# LaTeX's default fonts have these characters, and these accents on any plain letter.
_TYPESET = "ßæÆøØœŒłŁı–—‘’“”£€×±"
_ACCENTS = {
    "\u0300": "`",
    "\u0301": "'",
    "\u0302": "^",
    "\u0303": "~",
    "\u0304": "=",
    "\u0306": "u",
    "\u0307": ".",
    "\u0308": '"',
    "\u030a": "r",
    "\u030b": "H",
    "\u030c": "v",
    "\u0327": "c",
}
_SMALL_GREEK = "αβγδεζηθικμνξπρστυφχψω"
_CAPITAL_GREEK = "ΓΔΘΞΠΣΦΨΩ"
_MINUS = re.compile(r"-\{\}(?=\d|Inf)")


def latex(table: SideBySide) -> str:
    lines = [_OPENING]
    for models in _batches(range(len(table.models)), MODELS_PER_TABLE):
        pages = _batches(table.estimates, MOST_ESTIMATES) or [[]]
        for number, estimates in enumerate(pages, 1):
            lines += _page(table, models, estimates, is_last=number == len(pages))
    return "\n".join([*lines, r"\regspecend", ""])


def _batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _page(table: SideBySide, models: Sequence[int], estimates: Sequence[Line], is_last: bool) -> list[str]:
    fit = table.fit if is_last else []
    longest = max((len(line.name) for line in (*estimates, *fit)), default=0)
    first = r"p{4.2cm}" if longest > LONGEST_NAME else "l"
    names = Line("", [Cell(name) for name in table.models])
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.1}",
    ]
    lines += [rf"\begin{{tabular}}{{{first}{'c' * len(models)}}}", r"\hline"]
    for line in (names, *table.headings):
        lines.append(_row(line.name, [_heading(line.cells[model].text) for model in models]))
    for part in filter(None, (estimates, fit)):
        lines.append(r"\hline")
        for line in part:
            lines += _figures(line.name, [line.cells[model] for model in models])
    lines += [r"\hline", r"\end{tabular}"]
    footnote = " ".join(table.notes) if is_last else "Continued in the next table."
    lines += [rf"\par\smallskip\parbox{{0.9\linewidth}}{{\centering {escaped(footnote)}}}", r"\end{table}"]
    if not is_last or models[-1] + 1 < len(table.models):
        # LaTeX can hold only a few tables that wait for a page.
        lines.append(r"\clearpage")
    return lines


def _heading(text: str) -> str:
    if len(text) <= LONGEST_HEADING:
        return escaped(text)
    return rf"\parbox[t]{{2.4cm}}{{\centering {_breakable(text)}\strut}}"


def _figures(name: str, cells: list[Cell]) -> Iterator[str]:
    """Limits go on a line of their own, under their estimates."""
    if any(cell.text for cell in cells):
        yield _row(name, [_with_minus(cell.text) for cell in cells])
    if any(cell.limits for cell in cells):
        yield _row("", [_with_minus(cell.limits) for cell in cells]) + "[2pt]"


def _with_minus(figures: str) -> str:
    return _MINUS.sub("$-$", escaped(figures))


def _row(name: str, cells: list[str]) -> str:
    """The braces keep a name that starts with [ or * from being read as part of the line break before it."""
    text = _breakable(name) if len(name) > LONGEST_NAME else escaped(name)
    return " & ".join([f"{{{text}}}", *cells]) + r" \\"


def _breakable(text: str) -> str:
    """Return the text, which may now be broken before a bracket, after a colon, or within a long word."""
    pieces = re.findall(r".[^\[(:]{0,13}:?", printable(text))
    if max(map(len, text.split()), default=0) <= LONGEST_HEADING:
        return escaped(text)
    return r"\allowbreak{}".join(map(escaped, pieces))


def escaped(text: str) -> str:
    """Return LaTeX that prints the text, and can do nothing else."""
    return "".join(map(_character, unicodedata.normalize("NFC", printable(text))))


def _character(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character.isascii() or character in _TYPESET:
        return character
    if character in _SMALL_GREEK or character in _CAPITAL_GREEK:
        name = unicodedata.name(character).split()[-1]
        return f"$\\{name.lower() if character.islower() else name.capitalize()}$"
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return rf"\regspecchar{{{ord(character):04X}}}"
