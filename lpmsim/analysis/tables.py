"""Tables as text, CSV, Markdown or LaTeX."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from rich.cells import cell_len

from lpmsim.analysis.axes import FIGURES, Axis
from lpmsim.core.errors import printable, unknown
from lpmsim.core.text import spreadsheet_safe

# Brackets and stars are braced because they would extend a preceding \\; the others would form ligatures.
_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},
    "$": r"{\char36}",  # \$ would bring in a bitmap font
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "\N{LATIN SMALL LETTER SHARP S}": r"\ss{}",
    "\N{LATIN SMALL LETTER O WITH STROKE}": r"\o{}",
    "\N{LATIN SMALL LETTER L WITH STROKE}": r"\l{}",
    "\N{EN DASH}": "--{}",
    "\N{EM DASH}": "---{}",
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\le$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\ge$",
    "\N{SUPERSCRIPT TWO}": "$^2$",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
for _name in _GREEK.split():
    _case = "SMALL" if _name.islower() else "CAPITAL"
    _SYMBOLS[unicodedata.lookup(f"GREEK {_case} LETTER {_name.upper().replace('LAMBDA', 'LAMDA')}")] = (
        f"$\\{_name}$"
    )
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def latex_text(text: str) -> str:
    pieces = [_character(character) for character in unicodedata.normalize("NFC", text)]
    return "".join(
        "-{}" if piece == following == "-" else piece
        for piece, following in zip(pieces, [*pieces[1:], ""], strict=False)
    )


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"(U+{ord(character):04X})"  # pdflatex has no glyph for it, and would stop


_COUNTS = ("ok", "skipped", "failed", "pairs")


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    numeric: bool

    def mapped(self, change: Callable[[str], str]) -> "Column":
        changed = {cell: change(cell) for cell in set(self.cells)}
        return Column(change(self.name), [changed[cell] for cell in self.cells], self.numeric)

    def padded(self) -> list[str]:
        """The name and the cells, at one width."""
        cells = [self.name, *self.cells]
        widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        full = max(widths)
        gaps = (" " * (full - width) for width in widths)
        return [gap + cell if self.numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)]


def format_table(table: pa.Table, format: str = "table") -> str:
    """`table` is a summary, or some of its rows and columns. CSV keeps every digit; the others round."""
    writers = {"table": _terminal, "csv": _csv, "markdown": _markdown, "latex": _latex}
    if format not in writers:
        raise unknown("format", format, writers)
    return writers[format](table)


def select_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """These columns of a summary, each estimate with its standard error."""
    figures = _figures(table)
    chosen = []
    for name in names:
        if name not in table.column_names:
            raise unknown("column", name, table.column_names)
        chosen += [name, f"{figures[name]}mcse"] if name in figures else [name]
    return table.select(list(dict.fromkeys(chosen)))


def _csv(table: pa.Table) -> str:
    def cells(column: pa.ChunkedArray) -> list[object]:
        # A null and an empty text are the same cell.
        return (
            spreadsheet_safe(column.fill_null("")) if pa.types.is_string(column.type) else column
        ).to_pylist()

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(spreadsheet_safe(pa.array(table.column_names)).to_pylist())
    for start in range(0, len(table), 2**16):
        writer.writerows(zip(*map(cells, table.slice(start, 2**16).columns), strict=True))
    return text.getvalue().removesuffix("\n")


def _terminal(table: pa.Table) -> str:
    columns = [column.padded() for column in _readable(table)]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _markdown(table: pa.Table) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, as in h_g, is never emphasis.
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    columns = [column.mapped(escaped) for column in _readable(table)]
    lines = [f"| {' | '.join(line)} |" for line in zip(*(column.padded() for column in columns), strict=True)]
    rules = (
        "-" * (cell_len(column.padded()[0]) + 1) + (":" if column.numeric else "-") for column in columns
    )
    return "\n".join([lines[0], f"|{'|'.join(rules)}|", *lines[1:]])


def _latex(table: pa.Table) -> str:
    by_name = {column.name: column for column in _readable(table)}
    columns = {
        name: replace(column.mapped(_latex_number if column.numeric else latex_text), name=latex_text(name))
        for name, column in by_name.items()
    }
    for name, prefix in _figures(table).items():
        if name in columns and (mcse := columns.pop(f"{prefix}mcse", None)):
            cells = [f"{a} ({b})" if b else a for a, b in zip(columns[name].cells, mcse.cells, strict=True)]
            columns[name] = Column(f"{name} (MCSE)", cells, True)
        if f"{prefix}low" in columns and (high := columns.pop(f"{prefix}high", None)):
            ends = zip(columns[f"{prefix}low"].cells, high.cells, strict=True)
            columns[f"{prefix}low"] = Column("interval", [a and f"{{[}}{a}, {b}{{]}}" for a, b in ends], True)
    counts = _constant_counts(columns)  # they go below the table, so that it fits a page
    columns = {name: column for name, column in columns.items() if name not in counts}
    head, *body = (
        " & ".join(line) + r" \\" for line in zip(*(c.padded() for c in columns.values()), strict=True)
    )
    alignment = "".join("r" if column.numeric else "l" for column in columns.values())
    top = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule"]
    notes = [
        rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {note}}} \\" for note in _footer(table, counts)
    ]
    return "\n".join([*top, *body, r"\bottomrule", *notes, r"\end{tabular}"])


def _constant_counts(columns: dict[str, Column]) -> dict[str, str]:
    if "estimator" not in columns:  # the counts may be all that there is
        return {}
    cells = {name: set(columns[name].cells) - {""} for name in _COUNTS if name in columns}
    return {name: values.pop() for name, values in cells.items() if len(values) == 1}


def _footer(table: pa.Table, counts: dict[str, str]) -> list[str]:
    notes = []
    if counts:
        notes.append(f"Replicates in each line: {', '.join(f'{n} {name}' for name, n in counts.items())}.")
    versus = (table.schema.metadata or {}).get(b"versus", b"").decode()
    if versus and {"difference", "ratio"} & set(table.column_names):
        notes.append(f"Paired with {latex_text(printable(versus))}.")
    return notes


def _latex_number(text: str) -> str:
    math_text = re.sub(r"e\+?(-?)0*(\d+)$", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
    return f"${math_text}$" if math_text != text or text.startswith("-") else text


def _figures(table: pa.Table) -> dict[str, str]:
    """The estimates in `table`, each with the prefix of its mcse, low and high."""
    prefixes = {"mean": "", "slope": ""} | {name: f"{name}_" for name in FIGURES}
    return {name: prefix for name, prefix in prefixes.items() if name in table.column_names}


def _readable(table: pa.Table) -> list[Column]:
    """Each estimate and its interval are rounded where the second digit of the standard error falls."""
    rounded = {}
    for name, prefix in _figures(table).items():
        group = [
            key
            for key in (name, f"{prefix}mcse", f"{prefix}low", f"{prefix}high")
            if key in table.column_names
        ]
        errors = table[f"{prefix}mcse"].to_pylist() if f"{prefix}mcse" in group else [None] * len(table)
        places = list(map(_decimals, table[name].to_pylist(), errors))
        for key in group:
            rounded[key] = Column(key, list(map(_rounded, table[key].to_pylist(), places)), True)
    return [rounded.get(name) or _listed(name, table[name]) for name in table.column_names]


def _listed(name: str, values: pa.ChunkedArray) -> Column:
    axis = Axis.of(name, values.combine_chunks())
    texts = [
        printable(text) if value.is_valid else "" for text, value in zip(axis.texts, axis.values, strict=True)
    ]
    return Column(printable(name), [texts[code] for code in axis.codes.tolist()], axis.numeric)


def _decimals(value: float | None, mcse: float | None) -> int:
    size = abs(value) if value and math.isfinite(value) else 0.0
    if mcse and 1e-12 * size < mcse < math.inf:  # anything smaller is rounding noise
        return 1 - math.floor(math.log10(mcse))
    return 3 - math.floor(math.log10(size)) if size else 0


def _rounded(value: float | None, decimals: int) -> str:
    if value is None:
        return ""
    if not math.isfinite(value) or -6 <= decimals <= 7:
        return f"{value:z.{max(decimals, 0)}f}"
    value = round(value, decimals)
    return f"{value:.{max(decimals + math.floor(math.log10(abs(value))), 0)}e}" if value else "0"
