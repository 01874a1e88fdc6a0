"""One HTML file about a run, which needs no network and no script, and stays small for any run."""

import base64
import gzip
import io
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow.compute as pc
from markupsafe import escape
from matplotlib.figure import Figure
from matplotlib.mathtext import math_to_image
from PIL import Image

from lpmsim.analysis.axes import Axis, Names
from lpmsim.analysis.chart import make_chart
from lpmsim.analysis.plot import draw, figure_names
from lpmsim.analysis.rows import LEVEL, MetricRows, read
from lpmsim.analysis.summary import means_table, stacked, wide_table
from lpmsim.analysis.tables import format_table, wide_columns
from lpmsim.analysis.winners import draw_winners
from lpmsim.core.errors import InputError, counted
from lpmsim.core.figures import CREATOR, save_signed
from lpmsim.engine.manifest import Manifest, records
from lpmsim.engine.store import Part
from lpmsim.version import __version__

MOST_BYTES = 4_900_000
# These keep the file within that, and its writing to seconds.
MOST_METRICS = 12
MOST_DRAWN = 3  # metrics
MOST_POINTS = 60  # on one curve
MOST_CELLS = 1200  # in one table
MOST_ESTIMATORS = 24  # in one table
MOST_LISTED = 50  # models, estimators, reasons or sweeps
MOST_CSV_LINES = 60_000
CSV_BYTES = 1_000_000
PICTURE_BYTES = 350_000
_PHONE, _DESKTOP = 3.6, 8.0  # inches


@dataclass(frozen=True)
class Picture:
    source: str
    pixels: int  # the width at which its type has the size of the page's


def write_report(folder: Path, manifest: Manifest, parts: Sequence[Part], path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name should end in .html")
    main = manifest.plot.get("metric", manifest.default_metric)
    stored = read(manifest, parts, list(dict.fromkeys([main, *manifest.metrics, "seconds"])))
    rows, sweeps = stored[main], records(folder)
    metrics = {name: each for name, each in stored.items() if not np.isnan(each.value).all()}
    # A metric that is the same in every row, as a share that is always 0, needs no table.
    constant = {name: each for name, each in metrics.items() if name != main and _is_constant(each.value)}
    varied = [name for name in metrics if name not in constant]
    scores = [name for name in varied if stored[name].metric.better and not stored[name].metric.warning]
    drawn = [name for name in varied if name == main or name in scores][:MOST_DRAWN]
    names = Names(manifest.names, lambda text: str(escape(_cropped(text))), _formula)
    machines = (_settings(each) for sweep in sweeps for each in [sweep.driver, *sweep.workers])
    content = {
        **_design(rows),
        "creator": CREATOR,
        "version": __version__,
        "manifest": manifest,
        "rows": rows,
        "names": names,
        "most": MOST_LISTED,
        "figures": {name: _figures(stored[name], name == main) for name in drawn},
        "constant": {name: f"{np.nanmax(each.value):g}" for name, each in constant.items()},
        "unlisted": varied[MOST_METRICS:],
        "losses": _losses(parts),
        "csv": _csv(list(metrics.values()) or [rows]),
        "sweeps": sweeps,
        "machines": list(dict.fromkeys(machines)),
    }
    for cells in (MOST_CELLS, MOST_CELLS // 5, MOST_ESTIMATORS):  # fewer, if their labels are very long
        tables = [_table(stored[name], names, cells) for name in varied[:MOST_METRICS]]
        if len(page := _template().render(tables=tables, **content).encode()) < MOST_BYTES:
            break
    save_signed(page, path, "report")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cropped": _cropped, "settings": _settings, "counted": counted}
    return environment.get_template("report.html")


def _is_constant(values: np.ndarray) -> bool:
    return bool(np.nanmin(values) == np.nanmax(values))


def _design(rows: MetricRows) -> dict[str, Any]:
    """The values that the task's options and each model's parameters take."""
    manifest, models = rows.manifest, {}
    for model in map(rows.keep, rows.grid.by_model()[:MOST_LISTED]):
        label = model.grid.model.text(0)
        models[label] = _values(model, manifest.models[label].parameters)
    return {"task": manifest.task.fixed | _values(rows, manifest.task.options), "models": models}


def _table(rows: MetricRows, names: Names, cells: int) -> dict[str, Any]:
    """One metric's wide table, or its top left corner."""
    grid, notes = rows.grid, rows.warnings()
    codes, points = grid.estimator.used(), grid.point[-1] + 1
    lines = cells // np.clip(len(codes), 6, MOST_ESTIMATORS)
    shown = rows.keep(np.isin(grid.estimator.codes, codes[:MOST_ESTIMATORS]) & (grid.point < lines))
    axes, estimates = wide_columns(wide_table([shown], ci=LEVEL if rows.binary else None), names)
    for kept, count, what in ((lines, points, "grid points"), (MOST_ESTIMATORS, len(codes), "estimators")):
        if kept < count:
            notes.append(f"the table has the first {kept:,} of {count:,} {what}")
    return {"metric": rows.metric, "axes": axes, "estimates": estimates, "notes": notes}


def _figures(rows: MetricRows, main: bool) -> dict[str, Any]:
    """Each figure is a picture for a phone, and perhaps one for a larger screen."""

    def curves(width: float, panels: int) -> Figure:
        return draw(make_chart(rows, None, figure_names(rows), most=panels, points=MOST_POINTS), width)

    try:
        narrow = curves(_PHONE, 6)
    except InputError as error:
        return {"pictures": [], "problem": str(error)}
    figures = [[narrow, curves(_DESKTOP, 9)] if main and len(narrow.axes) > 1 else [narrow]]
    if main and rows.grid.estimator.varies():
        with suppress(InputError):  # not every study has the two axes for a map
            figures.append([draw_winners(rows, None, None, _PHONE, most=3)])
    return {"pictures": [[*map(_picture, sizes)] for sizes in figures], "problem": None}


def _picture(figure: Figure) -> Picture:
    raw, inches = io.BytesIO(), figure.get_figwidth()
    dpi = 250 if inches <= _PHONE else 180
    figure.savefig(raw, format="tiff", dpi=dpi)
    image = Image.open(raw).convert("RGB")
    while True:
        png = io.BytesIO()
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(png, "png")
        if png.tell() <= PICTURE_BYTES:
            return Picture(
                _data("image/png", png.getvalue()), round(inches * (130 if inches <= _PHONE else 115))
            )
        image = image.resize((image.width * 3 // 4, image.height * 3 // 4))


@cache
def _formula(formula: str) -> str:
    """Mathematics as a picture, or as its source if matplotlib cannot draw it."""
    image = io.BytesIO()
    try:
        math_to_image(f"${formula}$", image, dpi=300, format="png")
    except ValueError:
        return f"<code>{escape(formula)}</code>"
    height = Image.open(image).height / 300 * 7.2  # in ems, since it is drawn in 10 pt type
    source = _data("image/png", image.getvalue())
    return f'<img class="math" alt="{escape(formula)}" style="height:{height:.2f}em" src="{source}">'


def _data(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _csv(metrics: list[MetricRows]) -> dict[str, Any]:
    """The summary of every metric, or of as much as fits. A long one is compressed."""
    total = len(metrics) * len(metrics[0].grid)
    fitting = metrics[: max(MOST_CSV_LINES // max(len(metrics[0].grid), 1), 1)]
    table = stacked({rows.metric.name: means_table(rows) for rows in fitting}).slice(0, MOST_CSV_LINES)
    name, kind, content = "summary.csv", "text/csv", (format_table(table, "csv") + "\n").encode()
    lines = content.splitlines(keepends=True)
    while len(content) > CSV_BYTES:
        if name.endswith(".gz"):
            lines = lines[: int(0.95 * len(lines) * CSV_BYTES / len(content))]
        name, kind, content = "summary.csv.gz", "application/gzip", gzip.compress(b"".join(lines), 6, mtime=0)
    return {"name": name, "source": _data(kind, content), "lines": min(len(lines) - 1, total), "total": total}


def _losses(parts: Sequence[Part]) -> list[tuple[tuple[str, str, str], int]]:
    """How many rows have each status, estimator and reason; failures first."""
    keys, counts = ["status", "estimator", "reason"], Counter[tuple[str, str, str]]()
    for part in parts:
        lost = part.read(keys).filter(pc.field("status") != "ok")
        for each in lost.group_by(keys).aggregate([([], "count_all")]).to_pylist():
            counts[each["status"], each["estimator"], each["reason"] or ""] += each["count_all"]
    return sorted(counts.items(), key=lambda item: (item[0][0], -item[1], item[0]))


def _values(rows: MetricRows, parameters: Iterable[str]) -> dict[str, str]:
    """The values that each of these parameters takes in the rows."""
    axes = {name: rows.grid.parameters[name] for name in parameters if name in rows.grid.parameters}
    return {name: _listed(axis) for name, axis in axes.items() if axis.present().any()}


def _listed(axis: Axis) -> str:
    texts = [_cropped(axis.texts[code], 80) for code in axis.used()]
    if len(texts) > 8:
        return f"{{{', '.join(texts[:3])}, ..., {texts[-1]}}} ({len(texts):,} values)"
    return texts[0] if len(texts) == 1 else f"{{{', '.join(texts)}}}"


def _value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _settings(values: dict[str, Any]) -> str:
    pairs = (f"{key} = {_value(value)}" for key, value in values.items() if value is not None)
    return _cropped(", ".join(pairs), 1500)


def _cropped(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
