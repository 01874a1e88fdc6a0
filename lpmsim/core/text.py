"""Users' text in tables: lined up in a terminal, and still text in a spreadsheet, Markdown or LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

# What a spreadsheet would compute. A sign or @ before one plain word, as in -5 or @alice, calls nothing.
_FORMULA = r"(?s)^\s*(=.*|[-+@].*[^\pL\pN_.].*)$"

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega le ge"
)
# Brackets and stars are braced because they would extend a preceding \\; the others would form ligatures.
_LATEX = {
    **{character: f"\\{character}" for character in "&%#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{
        c: f"$\\{name}$"
        for c, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ≤≥", _GREEK.split(), strict=True)
    },
    "$": r"{\char36}",  # \$ would bring in a bitmap font
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}
# LaTeX reads UTF-8, but stops at any character that its default fonts lack.
_NO_GLYPH = r"[^ -~À-ž\N{EN DASH}—±µ°²³]|[ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]"


def is_formula(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(texts, _FORMULA)


def spreadsheet_safe(texts: pa.Array) -> pa.Array:
    """The texts, with an apostrophe before each that a spreadsheet would run."""
    return pc.if_else(is_formula(texts), pc.binary_join_element_wise("'", texts, ""), texts)


def markdown_text(text: str) -> str:
    # An underscore inside a word, as in h_g, is never emphasis.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def latex_text(text: str) -> str:
    def code_point(character: str) -> str:
        return f"(U+{ord(character):04X})" if re.match(_NO_GLYPH, character) else character

    escaped = "".join(_LATEX.get(c) or code_point(c) for c in unicodedata.normalize("NFC", text))
    return re.sub("-(?=-)", "-{}", escaped)


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    numeric: bool  # and so aligned to the right

    def mapped(self, change: Callable[[str], str]) -> Column:
        """The column with each cell changed."""
        changed = {cell: change(cell) for cell in set(self.cells)}
        return Column(self.name, [changed[cell] for cell in self.cells], self.numeric)

    def padded(self) -> list[str]:
        """The name and the cells, at one width."""
        cells = [self.name, *self.cells]
        widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        full = max(widths)
        gaps = (" " * (full - width) for width in widths)
        return [gap + cell if self.numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)]


def aligned(columns: Sequence[Column]) -> str:
    """A table for a terminal: a line of names, then the cells."""
    return "\n".join("  ".join(line).rstrip() for line in zip(*map(Column.padded, columns), strict=True))
