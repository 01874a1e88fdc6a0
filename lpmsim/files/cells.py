"""What a column's cells spell: numbers, weights and names."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.errors import InputError
from lpmsim.files.nodes import NO, YES, as_seen
from lpmsim.files.source import MAX_NODES, check_limit

Cells = Any  # an Arrow array, chunked or not: text with "" for an empty cell, or numbers with nulls

SHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"
MISSING = r"(?i:|na|n/a|#n/a|<na>|nan|null|none|-|\?|\.)"
NUMBER = "[-+\u2212]?" r"[.,]?\d[\d.,]*([eE][-+]?\d+)?"  # under some convention
FRACTION = r"-?\d*[.,]\d*[1-9]\d*"
NOT_A_WORD = f"{NUMBER}|{MISSING}|{SHEET_ERROR}"
VALUE = f"{NUMBER}|{YES}|{NO}"
TOTAL = r"(?i:(grand )?totals?|sum|mean|average):?"
_BY_KEY = [("key", "ascending"), ("name", "ascending")]
_SPACES = r" '\x{a0}\x{202f}"


def flags(cells: Cells) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def text(cells: Cells) -> Cells:
    return cells if cells.type == pa.string() else cells.cast(pa.string()).fill_null("")


def matching(cells: Cells | list[str], pattern: str) -> np.ndarray:
    """Which cells the regular expression matches whole."""
    cells = pa.array(cells, pa.string()) if isinstance(cells, list) else text(cells)
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def among(cells: Cells, names: Cells) -> np.ndarray:
    return flags(pc.is_in(text(cells), names))


def filled(cells: Cells) -> np.ndarray:
    return flags(pc.not_equal(cells, "") if cells.type == pa.string() else cells.is_valid())


def all_numbers(cells: Cells | list[str]) -> bool:
    """Whether there are numbers and, apart from missing values, nothing else."""
    return bool(matching(cells, NUMBER).any() and matching(cells, NOT_A_WORD).all())


def mostly(cells: Cells, pattern: str) -> bool:
    """Whether most of the cells that are not missing match."""
    return bool(2 * matching(cells, pattern).sum() > (~matching(cells, MISSING)).sum())


def counts_rows(cells: Cells) -> bool:
    """Whether the cells begin 0, 1, 2, ... or 1, 2, 3, ..."""
    top = text(cells[:1000]).to_pylist()
    return any(top == list(map(str, range(first, first + len(top)))) for first in (0, 1))


def sample(cells: Cells) -> set[str]:
    """The distinct cells in about 100,000 rows, from every part of a chunked column."""
    parts = [chunk[: 1 + 10**5 // cells.num_chunks] for chunk in cells.chunks]
    return set(text(pc.unique(pa.chunked_array(parts))).to_pylist()) - {""}


def weights_in(cells: Cells) -> np.ndarray:
    """Floats that are 0, 1, negative or NaN where the cells are. No more is kept, so marks do not matter."""
    with suppress(pa.ArrowInvalid):
        return flags(cells.cast(pa.float64()))
    distinct = pc.unique(cells)
    kinds = (
        rf"[-+]?(0+[.,]?|[.,]0)0*([eE].\d+)?|{NO}",
        r"[-\x{2212}][.,]?\d.*",
        rf"1([.,]0*)?|{YES}|[xX]",
        MISSING,
    )
    values = np.select([matching(distinct, kind) for kind in kinds], [0, -1, 1, np.nan], 2)
    return values[flags(pc.index_in(cells, distinct))]


def to_numbers(cells: Cells, place: Callable[[int], str], commas_likely: bool) -> np.ndarray:
    """The cells as floats, NaN where missing. The whole column decides what its decimal mark is.

    `place` names a row in an error. `commas_likely` makes even 1.234 doubtful.
    """

    def refuse(rows: np.ndarray, problem: str) -> None:
        if rows.any():
            raise InputError(f"{place(row := int(rows.argmax()))}: {str(cells[row])[:60]!r} {problem}")

    def spelt_with(decimal: str, thousands: str) -> np.ndarray:
        whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
        return matching(cells, rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?|{MISSING}")

    if cells.type == pa.string():
        cells = pc.replace_substring(cells, "\u2212", "-")
        missing, by_point, by_comma = matching(cells, MISSING), spelt_with(".", ","), spelt_with(",", ".")
        refuse(~by_point & ~by_comma, "is not a plain number. Write it like -1234.5, or leave the cell empty")
        if not by_point.all() and not by_comma.all():
            refuse(~by_point, "has a decimal comma, but other cells have a decimal point. Use one of the two")
        if by_point.all() and by_comma.all():
            marked = ~missing & matching(cells, ".*[,.].*" if commas_likely else ".*,.*")
            refuse(marked, "could have a decimal or a thousands mark. Drop it, or show a fourth decimal")
        plain = pc.replace_substring_regex(cells, f"[{',' if by_point.all() else '.'}{_SPACES}]", "")
    numbers = (
        pc.if_else(missing, "nan", pc.replace_substring(plain, ",", "."))
        if cells.type == pa.string()
        else cells
    )
    values = flags(numbers.cast(pa.float64(), safe=False))
    refuse(np.isinf(values), "is too large a number")
    return values


def one_spelling(names: Cells) -> Cells:
    """The names, with one spelling of a whole number (7 for NumPy's 7.0e+00) and of names that look alike."""
    plain = matching(names, r"-?(0|[1-9]\d*)")
    others = names.filter(~plain)
    # Not 1.000, which may be a thousand, nor 1.23457E+17, which has lost digits.
    if (
        len(others)
        and matching(
            others, r"\d{1,15}(\.0|\.00|\.0{4,})|\d(\.\d+)?[eE]\+(0\d|10)|\d\.\d{15,}e\+1[0-4]"
        ).all()
    ):
        numbers = [Decimal(name) for name in names.to_pylist()]
        if all(number == int(number) for number in numbers):
            return pa.array([str(int(number)) for number in numbers])
    if flags(pc.string_is_ascii(others)).all():
        return names
    shortest = {as_seen(name): name for name in sorted(names.to_pylist(), key=len, reverse=True)}
    return pa.array([shortest[as_seen(name)] for name in names.to_pylist()])


def numbered(columns: list[Cells]) -> tuple[pa.Array, np.ndarray]:
    """The distinct names in sorted order (by value, if all are whole numbers), and each cell's number."""
    numbers = _plain_integers([chunk for column in columns for chunk in column.chunks if len(chunk)])
    if numbers is not None and numbers.max() < len(numbers) + 2**20:
        seen = np.zeros(numbers.max() + 1, bool)
        seen[numbers] = True
        names, rank = text(pa.array(np.flatnonzero(seen))), np.cumsum(seen, dtype=np.int32) - 1
    else:
        cells = [c for column in columns for c in text(column).chunks] if numbers is None else [numbers]
        encoded = pa.chunked_array(cells).dictionary_encode().chunks
        numbers = np.concatenate([chunk.indices for chunk in encoded])
        names = pc.unique(spelt := one_spelling(text(encoded[-1].dictionary)))
        whole = matching(names, r"-?\d{1,18}").all()
        keys = names.cast(pa.int64()) if whole else pc.utf8_normalize(names, "NFC")
        names = names.take(pc.sort_indices(pa.table([keys, names], ["key", "name"]), _BY_KEY))
        rank = flags(pc.index_in(spelt, names))
    check_limit(len(names), MAX_NODES, "nodes")
    for part in np.array_split(numbers, 1 + len(numbers) // 2**16):  # in place
        part[:] = rank.take(part)
    return names, numbers


def _plain_integers(chunks: list[Cells]) -> np.ndarray | None:
    """The cells as int32, if that loses nothing: 007 is not 7."""
    numbers, end = np.empty(sum(map(len, chunks)), np.int32), 0
    for chunk in chunks:
        try:
            values = flags(chunk.cast(pa.int32()))
        except pa.ArrowInvalid:
            return None
        digits = len(values) + sum(np.count_nonzero(values >= 10**power) for power in range(1, 10))
        if values.min() < 0 or (chunk.type == pa.string() and flags(pc.binary_length(chunk)).sum() != digits):
            return None
        numbers[end : end + len(values)], end = values, end + len(values)
    return numbers
