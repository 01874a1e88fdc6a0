"""Questions about a column of text cells, and the numbers that they spell."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.errors import InputError

MISSING = r"(?i:|na|n/a|#n/a|<na>|nan|null|none|-|\?|\.)"
NUMBER = "[-+\u2212]?" r"[.,]?\d[\d.,]*([eE][-+]?\d+)?"  # under some convention
SHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"
TOTAL = r"(?i:(grand )?totals?|sum|mean|average):?"

_SPACES = r" '\x{a0}\x{202f}"


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells the regular expression matches whole."""
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def flags(booleans: pa.Array) -> np.ndarray:
    return booleans.to_numpy(zero_copy_only=False)


def all_numbers(cells: pa.Array) -> bool:
    """Whether there are numbers and, apart from missing values, nothing else."""
    numbers = matching(cells, NUMBER)
    return bool(numbers.any() and matching(cells.filter(~numbers), MISSING).all())


def counts_rows(cells: pa.Array) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    if len(cells) == 0 or cells[0].as_py() not in ("0", "1"):
        return False
    return cells.equals(pa.array(np.arange(len(cells)) + int(cells[0].as_py())).cast(cells.type))


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    return rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"


def to_numbers(cells: pa.Array, place: Callable[[int], str], commas_likely: bool) -> np.ndarray:
    """The cells as floats, NaN where missing. The whole column decides what its decimal mark is.

    `place` names a row in an error. `commas_likely` makes even 1.234 doubtful.
    """
    cells = pc.replace_substring(cells, "\u2212", "-")
    missing = matching(cells, MISSING)
    by_point = missing | matching(cells, _spelling(".", ","))
    by_comma = missing | matching(cells, _spelling(",", "."))

    def refuse(rows: np.ndarray, problem: str) -> None:
        for row in np.flatnonzero(rows)[:1]:
            raise InputError(f"{place(row)}: {cells[row].as_py()[:60]!r} {problem}")

    refuse(
        ~by_point & ~by_comma,
        "is not a plain number. Write it like -1234.5, with no unit, or leave the cell empty",
    )
    if not by_point.all() and not by_comma.all():
        refuse(~by_point, "has a decimal comma, but other labels have a decimal point. Use one of the two")
    if by_point.all() and by_comma.all():
        refuse(
            ~missing & matching(cells, ".*[,.].*" if commas_likely else ".*,.*"),
            "could have a decimal or a thousands mark. Drop thousands marks, or show a fourth decimal",
        )
    thousands = "," if by_point.all() else "."
    plain = pc.replace_substring(pc.replace_substring_regex(cells, f"[{thousands}{_SPACES}]", ""), ",", ".")
    numbers = pc.if_else(missing, "nan", plain).cast(pa.float64()).to_numpy()
    refuse(np.isinf(numbers), "is too large a number")
    return numbers
