"""Users' text in tables: lined up in a terminal, and harmless in a spreadsheet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

# What a spreadsheet would compute. A sign or @ before one plain word, as in -5 or @alice, calls nothing.
_FORMULA = r"(?s)^\s*(=.*|[-+@].*[^\pL\pN_.].*)$"


def is_formula(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(texts, _FORMULA)


def spreadsheet_safe(texts: pa.Array) -> pa.Array:
    """The texts, with an apostrophe before each that a spreadsheet would run."""
    return pc.if_else(is_formula(texts), pc.binary_join_element_wise("'", texts, ""), texts)


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    numeric: bool  # and so aligned to the right

    def mapped(self, change: Callable[[str], str]) -> "Column":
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
