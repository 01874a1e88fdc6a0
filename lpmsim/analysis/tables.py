"""Summaries as text, CSV, Markdown or LaTeX."""

import csv
import io
import json
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

from lpmsim.analysis.axes import FIGURES, RESERVED, Axis, Names
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.text import Column, aligned, spreadsheet_safe

MISSING = "+"  # marks a mean that lacks some replicates
TEXT_WIDTH = 4.5  # inches at 10 pt. In proportion, that fits LaTeX's article class at every type size

_COUNTS = ("ok", "skipped", "failed", "pairs")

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
# The layouts of a wide table, the roomiest first: type size, its width, and errors below their means.
_LAYOUTS = [
    ("", 1.0, False),
    (r"\small", 0.925, False),
    ("", 1.0, True),
    (r"\small", 0.925, True),
    (r"\footnotesize", 0.85, True),
]
_COLUMN_GAP = 7.0  # points
_LETTER_POINTS = {
    letter: points
    for letters, points in {
        ".,:;il[]": 2.8,
        " -j": 3.4,
        "()frst": 4,
        "0123456789acegoz": 5,
        "bdhknpquvxy": 5.6,
    }.items()
    for letter in letters
}


def format_table(table: pa.Table, format: str = "table", width: float | None = None) -> str:
    """A summary, or some of its rows and columns, as text.

    format: "table", "csv", "markdown" or "latex". CSV keeps every digit; the others round.
    width: the inches that a wide summary may take in LaTeX.

    >>> import pyarrow
    >>> print(format_table(pyarrow.table({"n": [100], "mean": [0.12345], "mcse": [0.0123]})))
      n   mean   mcse
    100  0.123  0.012
    """
    writers = {"table": _terminal, "csv": _csv, "markdown": _markdown, "latex": _latex}
    if format not in writers:
        raise unknown("format", format, writers)
    if format == "latex" and "wide" in about(table):
        if width is not None and not 1 <= width <= 100:
            raise InputError(f"width = {width}: should be 1 to 100 inches")
        return _wide_latex(table, 72.27 * (width or TEXT_WIDTH))
    if width is not None:
        raise InputError("only a wide table in LaTeX is fitted to a width: add --wide --format latex")
    return writers[format](table)


def select_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """These columns of a summary, each estimate with its standard error. A wide one keeps all its marks."""
    figures, wide = _figures(table), "wide" in about(table)
    chosen = []
    for name in names:
        if name not in table.column_names:
            raise unknown("column", name, table.column_names)
        others = _companions(table, figures[name]) if name in figures else {}
        chosen += [name, *(key for role, key in others.items() if wide or role == "mcse")]
    return table.select(list(dict.fromkeys(chosen)))


def about(table: pa.Table) -> dict[str, Any]:
    """What a summary carries besides its cells: notes, display names, and the heads of wide columns."""
    return dict(json.loads((table.schema.metadata or {}).get(b"lpmsim", b"{}")))


def _figures(table: pa.Table) -> dict[str, str]:
    """The estimates in `table`, each with the prefix of its mcse, low and high."""
    prefixes = {"mean": "", "slope": ""} | {name: f"{name}_" for name in FIGURES}
    if (wide := about(table).get("wide")) is not None:
        prefixes = {name: f"{name}_" for name in wide}
    return {name: prefixes[name] for name in table.column_names if name in prefixes}


def _companions(table: pa.Table, prefix: str) -> dict[str, str]:
    """The columns that go with an estimate, by their roles."""
    roles = ["mcse", "low", "high", *(["missing", "best"] if "wide" in about(table) else [])]
    return {role: prefix + role for role in roles if table.schema.get_field_index(prefix + role) >= 0}


def _readable(table: pa.Table, names: Names) -> dict[str, Column]:
    """Each estimate and its interval are rounded where the second digit of the standard error falls."""
    rounded = {}
    for name, prefix in _figures(table).items():
        others = _companions(table, prefix)
        errors = table[others["mcse"]].to_pylist() if "mcse" in others else [None] * len(table)
        if "low" in others and "high" in others:  # a share of 0 has no standard error, but has an interval
            widths = pc.subtract(table[others["high"]], table[others["low"]]).to_pylist()
            errors = [error or (width and width / 4) for error, width in zip(errors, widths, strict=True)]
        places = list(map(_decimals, table[name].to_pylist(), errors))
        for key in [name, *(others[role] for role in ("mcse", "low", "high") if role in others)]:
            rounded[key] = Column(names.text(key), list(map(_rounded, table[key].to_pylist(), places)), True)
    return {name: rounded.get(name) or _listed(name, table[name], names) for name in table.column_names}


def _listed(name: str, values: pa.ChunkedArray, names: Names) -> Column:
    axis = Axis.of(name, values.combine_chunks())
    texts = [
        "" if not value.is_valid else text if axis.numeric else names.value(name, text)
        for text, value in zip(axis.texts, axis.values, strict=True)
    ]
    head = names.text(name) if name in RESERVED and name != "estimator" else names(name)
    return Column(head, [texts[code] for code in axis.codes.tolist()], axis.numeric)


def _decimals(value: float | None, mcse: float | None) -> int:
    size = abs(value) if value and math.isfinite(value) else 0.0
    if mcse and 1e-12 * size < mcse < math.inf:  # anything smaller is rounding noise
        return 1 - math.floor(math.log10(mcse))
    return 3 - math.floor(math.log10(size)) if size else 3


def _rounded(value: float | None, decimals: int) -> str:
    if value is None:
        return ""
    if not math.isfinite(value) or -6 <= decimals <= 7:
        return f"{value:z.{max(decimals, 0)}f}"
    value = round(value, decimals)
    return f"{value:.{max(decimals + math.floor(math.log10(abs(value))), 0)}e}" if value else "0"


@dataclass(frozen=True)
class Cell:
    mean: str
    spread: str  # its standard error in brackets, or its interval
    best: bool
    missing: bool


@dataclass(frozen=True)
class WideColumn:
    metric: str
    estimator: str
    cells: list[Cell]


def wide_columns(
    table: pa.Table, names: Names, number: Callable[[str], str] = str
) -> tuple[list[Column], list[WideColumn]]:
    """A wide summary's axes and its estimates, as text."""
    heads, estimates = about(table)["wide"], []
    columns = {
        key: each.mapped(number) if each.numeric else each for key, each in _readable(table, names).items()
    }
    for name, prefix in _figures(table).items():
        others = _companions(table, prefix)
        texts = {role: columns.pop(key).cells for role, key in others.items()}
        spreads = [mcse and f"({mcse})" for mcse in texts.get("mcse", [""] * len(table))]
        if "low" in texts and "high" in texts:
            spreads = [
                low and f"[{low}, {high}]" for low, high in zip(texts["low"], texts["high"], strict=True)
            ]
        marks = (
            map(bool, table[others[role]].to_pylist() if role in others else [False] * len(table))
            for role in ("best", "missing")
        )
        cells = [Cell(*each) for each in zip(columns.pop(name).cells, spreads, *marks, strict=True)]
        estimates.append(WideColumn(names(heads[name][0]), names(heads[name][1]), cells))
    return list(columns.values()), estimates


def _in_one_line(table: pa.Table, names: Names, bold: str) -> list[Column]:
    """The columns of any summary, with one line of heads. `bold` is the format of a best mean."""
    if "wide" not in about(table):
        return list(_readable(table, names).values())
    axes, estimates = wide_columns(table, names)
    several = len({column.metric for column in estimates}) > 1

    def text(cell: Cell) -> str:
        mean = bold.format(cell.mean) if cell.best else cell.mean or "-"
        return f"{mean}{MISSING if cell.missing and cell.mean else ''} {cell.spread}".strip()

    return axes + [
        Column(
            f"{each.metric}: {each.estimator}" if several else each.estimator, [*map(text, each.cells)], True
        )
        for each in estimates
    ]


def _csv(table: pa.Table) -> str:
    def cells(column: pa.ChunkedArray) -> list[object]:
        if pa.types.is_string(column.type):
            column = spreadsheet_safe(column.fill_null(""))  # a null and an empty text are the same cell
        return column.to_pylist()

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(spreadsheet_safe(pa.array(table.column_names, pa.string())).to_pylist())
    for start in range(0, len(table), 2**16):
        writer.writerows(zip(*map(cells, table.slice(start, 2**16).columns), strict=True))
    return text.getvalue().removesuffix("\n")


def _terminal(table: pa.Table) -> str:
    return aligned(_in_one_line(table, Names(about(table).get("names", {})), "*{}"))


def _markdown(table: pa.Table) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, as in h_g, is never emphasis.
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    names = Names(about(table).get("names", {}), escaped, lambda formula: f"${formula}$".replace("|", r"\|"))
    columns = _in_one_line(table, names, "**{}**")
    head, *body = list(zip(*map(Column.padded, columns), strict=True)) or [()]
    rules = ("-" * (cell_len(name) + 1) + "-:"[c.numeric] for name, c in zip(head, columns, strict=True))
    lines = [f"| {' | '.join(line)} |" for line in (head, *body)]
    return "\n".join([lines[0], f"|{'|'.join(rules)}|", *lines[1:]])


def latex_text(text: str) -> str:
    def code_point(character: str) -> str:
        return f"(U+{ord(character):04X})" if re.match(_NO_GLYPH, character) else character

    escaped = "".join(_LATEX.get(c) or code_point(c) for c in unicodedata.normalize("NFC", text))
    return re.sub("-(?=-)", "-{}", escaped)


def _latex_names(table: pa.Table) -> Names:
    return Names(about(table).get("names", {}), latex_text, "${}$".format)


def _latex_number(text: str) -> str:
    formula = re.sub(r"e\+?(-?)0*(\d+)$", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
    return f"${formula}$" if formula != text or text.startswith("-") else text


def _latex(table: pa.Table) -> str:
    names = _latex_names(table)
    columns = {
        name: column.mapped(_latex_number) if column.numeric else column
        for name, column in _readable(table, names).items()
    }
    for name, prefix in _figures(table).items():
        if mcse := columns.pop(f"{prefix}mcse", None):
            cells = [f"{a} ({b})" if b else a for a, b in zip(columns[name].cells, mcse.cells, strict=True)]
            columns[name] = Column(f"{name} (MCSE)", cells, True)
        if f"{prefix}low" in columns and (high := columns.pop(f"{prefix}high", None)):
            ends = zip(columns[f"{prefix}low"].cells, high.cells, strict=True)
            columns[f"{prefix}low"] = Column("interval", [a and f"{{[}}{a}, {b}{{]}}" for a, b in ends], True)
    notes = []
    if counts := _constant_counts(columns):  # they go below the table, so that it fits a page
        notes.append(f"Replicates in each line: {', '.join(f'{n} {name}' for name, n in counts.items())}.")
    if (versus := about(table).get("versus")) and {"difference", "ratio"} & columns.keys():
        notes.append(f"Paired with {names(versus)}.")
    kept = [column for name, column in columns.items() if name not in counts]
    head, *body = _latex_lines(kept)
    return _tabular("".join("r" if each.numeric else "l" for each in kept), [head, r"\midrule", *body], notes)


def _constant_counts(columns: dict[str, Column]) -> dict[str, str]:
    if "estimator" not in columns:  # the counts may be all that there is
        return {}
    cells = {name: set(columns[name].cells) - {""} for name in _COUNTS if name in columns}
    return {name: values.pop() for name, values in cells.items() if len(values) == 1}


def _latex_lines(columns: list[Column]) -> list[str]:
    return [" & ".join(line) + r" \\" for line in zip(*map(Column.padded, columns), strict=True)]


def _tabular(alignment: str, lines: list[str], notes: list[str]) -> str:
    below = [rf"\multicolumn{{{len(alignment)}}}{{l}}{{\footnotesize {note}}} \\" for note in notes]
    top = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    return "\n".join([*top, *lines, r"\bottomrule", *below, r"\end{tabular}"])


def _wide_latex(table: pa.Table, points: float) -> str:
    """In the roomiest layout that fits. If none does, the columns continue in further blocks below."""
    axes, estimates = wide_columns(table, _latex_names(table), _latex_number)
    if not estimates:
        raise InputError("this table has no estimates to print")
    for size, scale, stacked, count in _layouts(estimates):  # noqa: B007
        blocks = [estimates[start : start + count] for start in range(0, len(estimates), count)]
        columns = [_block(axes, block, stacked) for block in blocks]
        widths = map(max, zip_longest(*(map(_points, block) for block in columns), fillvalue=0))
        width = sum(scale * each + _COLUMN_GAP for each in widths)
        if width <= points:
            break

    lines = []
    for block, cells in zip(blocks, columns, strict=True):
        head, *body = _latex_lines(
            cells + [Column("", [""] * len(cells[0].cells), True)] * (count - len(block))
        )
        if len(axes) > 1 or stacked:
            body = list(_spaced(body, cells[0].cells if axes else [], stacked and len(axes) < 2))
        lines += [r"\midrule", *_metric_heads(len(axes), block), head, r"\midrule", *body]
    alignment = "".join("r" if axis.numeric else "l" for axis in axes) + "rc"[stacked] * count
    notes = textwrap.wrap(_wide_note(table, estimates), int(min(max(width, 160), points) / 4.3))
    tabular = _tabular(alignment, lines[1:], [note.replace(MISSING, r"$^\dagger$") for note in notes])
    return (
        rf"\begingroup{size}\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2}pt}}" + f"\n{tabular}\n" + r"\endgroup"
    )


def _layouts(estimates: list[WideColumn]) -> Iterator[tuple[str, float, bool, int]]:
    """Each layout, with the number of estimates in a block. Blocks hold whole metrics while they can."""
    total, estimators = len(estimates), len({column.estimator for column in estimates})
    for layout in _LAYOUTS:
        yield *layout, total
    for count in range(total - 1, 0, -1):
        if count % estimators == 0 or count == math.ceil(estimators / math.ceil(estimators / count)):
            yield *_LAYOUTS[-1], count


def _block(axes: list[Column], estimates: list[WideColumn], stacked: bool) -> list[Column]:
    """If stacked, each line of the table is followed by one of standard errors."""
    columns, repeated = [], [True] * len(estimates[0].cells)
    for axis in axes:  # a value is printed where it, or an axis to its left, changes
        repeated = [same and i > 0 and axis.cells[i] == axis.cells[i - 1] for i, same in enumerate(repeated)]
        texts = ["" if same else text for text, same in zip(axis.cells, repeated, strict=True)]
        columns.append(
            replace(axis, cells=[each for text in texts for each in ([text, ""] if stacked else [text])])
        )
    for column in estimates:
        texts = []
        for cell in column.cells:
            mean = rf"\textbf{{{cell.mean}}}" if cell.best else cell.mean or "--"
            if cell.best and "$" in mean:
                mean = rf"{{\boldmath{mean}}}"
            mean += r"$^\dagger$" if cell.missing and cell.mean else ""
            spread = cell.spread.replace("[", "{[}")
            texts += [mean, spread] if stacked else [f"{mean} {spread}".strip()]
        head, bracket, options = column.estimator.partition("{[}")
        if stacked and head and bracket:
            columns.append(Column(rf"\shortstack{{{head}\\{bracket}{options}}}", texts, True))
        else:
            columns.append(Column(column.estimator, texts, True))
    return columns


def _spaced(lines: list[str], first_axis: list[str], in_pairs: bool) -> Iterator[str]:
    """With a gap before each new value of the first axis, or else before each pair of lines."""
    for number, line in enumerate(lines):
        if number and (number % 2 == 0 if in_pairs else first_axis[number]):
            yield r"\addlinespace[2pt]"
        yield line


def _metric_heads(axes: int, block: list[WideColumn]) -> list[str]:
    heads, rules, start = [""] * axes, "", axes + 1
    for metric, columns in groupby(block, key=lambda column: column.metric):
        count = len(list(columns))
        heads.append(rf"\multicolumn{{{count}}}{{c}}{{{metric}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + count - 1}}}"
        start += count
    return [" & ".join(heads) + r" \\", rules]


def _wide_note(table: pa.Table, estimates: list[WideColumn]) -> str:
    facts, cells = about(table), [cell for column in estimates for cell in column.cells]
    level = rf"{100 * facts['level']:g}\%"
    intervals = any(cell.spread.startswith("[") for cell in cells)
    note = f"Means of {facts['replicates']}, with {f'{level} intervals' if intervals else 'standard errors'}."
    if any(cell.best for cell in cells):
        note += f" Bold: the best, and any that a paired {level} interval cannot tell from it."
    if any(cell.missing and cell.mean for cell in cells):
        note += f" {MISSING}Some replicates are missing."
    return note


def _points(column: Column) -> float:
    """About how wide a column of LaTeX is in 10 pt type, erring on the wide side."""

    def width(latex: str) -> float:
        text = re.sub(r"\\(textbf|boldmath|shortstack)|[{}$^]|(?<!\\)_", "", latex)
        points = sum(_LETTER_POINTS.get(letter, 8.3) for letter in re.sub(r"\\[a-zA-Z]+|\\.", "M", text))
        return points * (1.15 if "textbf" in latex else 1)

    return max(width(line) for cell in {column.name, *column.cells} for line in cell.split("\\\\"))
