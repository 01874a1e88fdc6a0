"""Summaries as text, CSV, Markdown or LaTeX."""

import csv
import io
import json
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

from lpmsim.analysis.axes import FIGURES, RESERVED, Axis, Names
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.text import Column, aligned, latex_text, markdown_text, spreadsheet_safe

MISSING = "+"  # marks a mean that lacks some replicates
TEXT_WIDTH = 4.5  # inches at 10 pt. In proportion, that fits LaTeX's article class at every type size

_COUNTS = ("ok", "skipped", "failed", "pairs")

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


class _Layout(NamedTuple):
    size: str
    stacked: bool = False  # each standard error stands below its mean
    headed: bool = False  # all axes but the last head groups of lines
    gap: float = 7.0  # points between columns


# For a wide table in LaTeX, the roomiest first.
_LAYOUTS = [
    _Layout("normalsize", gap=12.0),
    _Layout("small"),
    _Layout("footnotesize", headed=True),
    _Layout("small", stacked=True),
    _Layout("footnotesize", stacked=True),
    _Layout("footnotesize", stacked=True, headed=True),
    _Layout("scriptsize", stacked=True, headed=True, gap=4.0),
]
_TYPE_WIDTHS = {"normalsize": 1.0, "small": 0.925, "footnotesize": 0.85, "scriptsize": 0.8}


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
        places = list(map(_decimals, table[name].to_pylist(), errors, strict=True))
        for key in [name, *(others[role] for role in ("mcse", "low", "high") if role in others)]:
            rounded[key] = Column(
                names.text(key), list(map(_rounded, table[key].to_pylist(), places, strict=True)), True
            )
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
class PrintedMean:
    mean: str
    spread: str  # its standard error in brackets, or its interval
    best: bool
    missing: bool


@dataclass(frozen=True)
class WideColumn:
    metric: str
    estimator: str
    cells: list[PrintedMean]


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
        cells = [PrintedMean(*each) for each in zip(columns.pop(name).cells, spreads, *marks, strict=True)]
        estimates.append(WideColumn(names(heads[name][0]), names(heads[name][1]), cells))
    return list(columns.values()), estimates


def _in_one_line(table: pa.Table, names: Names, bold: str) -> list[Column]:
    """The columns of any summary, with one line of heads. `bold` is the format of a best mean."""
    if "wide" not in about(table):
        return list(_readable(table, names).values())
    axes, estimates = wide_columns(table, names)
    several = len({column.metric for column in estimates}) > 1

    def text(cell: PrintedMean) -> str:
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
    names = Names(
        about(table).get("names", {}), markdown_text, lambda formula: f"${formula}$".replace("|", r"\|")
    )
    columns = _in_one_line(table, names, "**{}**")
    head, *body = list(zip(*map(Column.padded, columns), strict=True)) or [()]
    rules = ("-" * (cell_len(name) + 1) + "-:"[c.numeric] for name, c in zip(head, columns, strict=True))
    lines = [f"| {' | '.join(line)} |" for line in (head, *body)]
    return "\n".join([lines[0], f"|{'|'.join(rules)}|", *lines[1:]])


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


def _wide_latex(table: pa.Table, room: float) -> str:
    """In the roomiest layout that fits. If none does, the columns continue in further blocks below."""
    axes, estimates = wide_columns(table, _latex_names(table), _latex_number)
    if not estimates:
        raise InputError("this table has no estimates to print")
    for layout, count in _layouts(estimates):
        headings, keys = _headed(axes) if layout.headed and len(axes) > 1 else (None, axes)
        keys = _without_repeats(keys)
        columns = [_key_column(key, layout) for key in keys]
        figures = [_estimate_column(column, layout) for column in estimates]
        widths = [*map(_points, columns), *(max(map(_points, figures[i::count])) for i in range(count))]
        width = sum(_TYPE_WIDTHS[layout.size] * each + layout.gap for each in widths)
        if width <= room:
            break

    lines, step = [], 2 if layout.stacked else 1
    for start in range(0, len(estimates), count):
        head, *body = _latex_lines(columns + figures[start : start + count])
        lines += [r"\midrule", *_metric_heads(len(keys), estimates[start : start + count]), head, r"\midrule"]
        for number in range(len(table)):
            heading = headings[number] if headings else ""
            if number and (heading or layout.stacked or (len(keys) > 1 and keys[0].cells[number])):
                lines.append(r"\addlinespace[2pt]")
            if heading:
                lines.append(rf"\multicolumn{{{len(widths)}}}{{l}}{{\itshape {heading}}} \\")
            lines += body[step * number : step * (number + 1)]
    alignment = (
        "".join("r" if key.numeric else "l" for key in keys) + ("c" if layout.stacked else "r") * count
    )
    notes = textwrap.wrap(_wide_note(table, estimates), int(min(max(width, 160), room) / 4.3))
    tabular = _tabular(alignment, lines[1:], [note.replace(MISSING, r"$^\dagger$") for note in notes])
    settings = rf"\begingroup\{layout.size}\setlength{{\tabcolsep}}{{{layout.gap / 2}pt}}"
    return "%\n".join([settings, tabular, r"\endgroup"])


def _layouts(estimates: list[WideColumn]) -> Iterator[tuple[_Layout, int]]:
    """Each layout, with the number of estimates in a block. Blocks hold whole metrics while they can."""
    total, estimators = len(estimates), len({column.estimator for column in estimates})
    yield from ((layout, total) for layout in _LAYOUTS)
    for count in range(min(total - 1, 30), 0, -1):
        if count % estimators == 0 or count == math.ceil(estimators / math.ceil(estimators / count)):
            yield from ((layout, count) for layout in _LAYOUTS[1:])


def _headed(axes: list[Column]) -> tuple[list[str], list[Column]]:
    """Each line's heading, where it changes, and one column of each line's last axis."""
    lines = [
        [
            f"{axis.name} = {cell}" if axis.numeric else cell
            for axis, cell in zip(axes, cells, strict=True)
            if cell
        ]
        for cells in zip(*(axis.cells for axis in axes), strict=True)
    ]
    texts = [", ".join(line[:-1]) for line in lines]
    headings = ["" if text == before else text for before, text in zip(["", *texts], texts, strict=False)]
    last = Column("", ["".join(line[-1:]) for line in lines], False)
    return headings, [axes[-1] if all(axes[-1].cells) else last]


def _without_repeats(axes: list[Column]) -> list[Column]:
    """A value is printed where it, or one to its left, changes. The last axis is always printed."""
    lines = list(zip(*(axis.cells for axis in axes), strict=True))
    pairs = list(zip([(), *lines], lines, strict=False))
    return [
        replace(axis, cells=["" if line[: i + 1] == above[: i + 1] else line[i] for above, line in pairs])
        for i, axis in enumerate(axes[:-1])
    ] + axes[-1:]


def _key_column(axis: Column, layout: _Layout) -> Column:
    cells = [line for cell in axis.cells for line in ([cell, ""] if layout.stacked else [cell])]
    return Column(_head(axis.name, layout), cells, axis.numeric)


def _estimate_column(column: WideColumn, layout: _Layout) -> Column:
    texts = []
    for cell in column.cells:
        mean = rf"\textbf{{{cell.mean}}}" if cell.best else cell.mean or "--"
        if cell.best and "$" in mean:
            mean = rf"{{\boldmath{mean}}}"
        mean += r"$^\dagger$" if cell.missing and cell.mean else ""
        spread = cell.spread.replace("[", "{[}")
        texts += [mean, spread] if layout.stacked else [f"{mean} {spread}".strip()]
    return Column(_head(column.estimator, layout), texts, True)


def _head(name: str, layout: _Layout) -> str:
    """In a tight layout, a long name is broken after its spaces and hyphens, and before its options."""
    lines = [""]
    for word in re.findall(r"(?:\{\[\})?(?:\$.*?\$|(?!\{\[\})[^ -])*[ -]?", name):
        if lines[-1] and _text_points(lines[-1] + word) > 45:
            lines.append("")
        lines[-1] += word
    lines = [line.strip() for line in lines if line]
    return (
        r"\shortstack{" + r"\\".join(lines) + "}"
        if len(lines) > 1 and (layout.stacked or layout.headed)
        else name
    )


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
    return max(_text_points(line) for cell in {column.name, *column.cells} for line in cell.split("\\\\"))


def _text_points(latex: str) -> float:
    """About how wide some LaTeX is in 10 pt type, erring on the wide side."""
    text = re.sub(r"\\(textbf|boldmath|shortstack|math[a-z]+|hat|bar|tilde)|[{}$^]|(?<!\\)_", "", latex)
    points = sum(_LETTER_POINTS.get(letter, 8.3) for letter in re.sub(r"\\[a-zA-Z]+|\\.", "M", text))
    return points * (1.15 if "textbf" in latex else 1)
