"""The look that all figures share, and saving one without replacing a user's file."""

import hashlib
import io
import os
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullFormatter

from lpmsim.core.errors import InputError, printable
from lpmsim.engine.manifest import MANIFEST_FILE

# Okabe and Ito's palette, with a purple for its pale yellow. Marks and dashes repeat what colour says.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#777777")
_MARKERS = ("o", "s", "^", "D", "v", "P", "<", "h", ">")
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (2.5, 1)), (0, (7, 1, 1, 1, 1, 1)))

_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "text.usetex": False,
    "savefig.dpi": 150,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "ps.fonttype": 42,
    "svg.hashsalt": "lpmsim",  # the same figure gives the same file
}


class StyledFigure(Figure):
    """Keeps the style when it is saved later, and shows in a notebook without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(_SETTINGS):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    """A figure of this many inches. Draw inside the block; matplotlib's settings are restored after it."""
    with matplotlib.rc_context(_SETTINGS):
        yield StyledFigure(figsize=(width, height), layout="constrained")


def line_style(number: int) -> dict[str, Any]:
    """Keyword arguments of `Axes.plot` for the series with this number."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
    }


def plain(text: str) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return printable(text).replace("$", r"\$")


def label_log_axis(axis: Axis) -> None:
    """Label a log axis with several plain numbers, however short it is. Set its limits first."""
    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high / low)
    if decades < 0.8:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if decades < 1.8 else (1, 3) if decades < 3 else (1,), numticks=8)
        )
    axis.set_major_formatter(lambda value, place: Formatter.fix_minus(f"{value:.10g}"))
    axis.set_minor_formatter(NullFormatter())


# Saving a figure without destroying anything else.
# Each file names lpmsim as its creator, with a checksum of the file. So one that lpmsim did not write,
# or that someone has edited since, is known and never replaced.

_BLANK = "lpmsim " + "0" * 16
_UNDATED: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """The suffix chooses PNG, PDF or SVG. Missing folders are made."""
    target = Path(path).expanduser()
    kind = target.suffix.lower().removeprefix(".")
    if kind not in _UNDATED:
        raise InputError(f"{path}: a figure's name should end in .png, .pdf or .svg")
    target = target.resolve()
    if any(
        folder.name == "results" and (folder.parent / MANIFEST_FILE).exists() for folder in target.parents
    ):
        raise InputError(f"{path}: a run's results/ holds Parquet parts alone. Choose another folder")

    image = io.BytesIO()
    figure.savefig(image, format=kind, metadata={"Creator": _BLANK, **_UNDATED[kind]})
    content = image.getvalue()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if target.exists() and not (target.is_file() and _is_ours(target.read_bytes(), kind)):
            raise InputError(
                f"{path} exists, and is not an unedited lpmsim figure: delete it or choose another name"
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(_restamped(content, kind, _BLANK, _checksum(content)))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _checksum(content: bytes) -> str:
    return f"lpmsim {hashlib.sha256(content).hexdigest()[:16]}"


def _is_ours(content: bytes, kind: str) -> bool:
    if not content:  # a placeholder, such as mktemp makes
        return True
    found = re.search(rb"lpmsim [0-9a-f]{16}", content)
    return found is not None and found[0].decode() == _checksum(
        _restamped(content, kind, found[0].decode(), _BLANK)
    )


def _restamped(content: bytes, kind: str, old: str, new: str) -> bytes:
    def stored(creator: str) -> bytes:
        chunk = b"tEXtCreator\0" + creator.encode()
        return chunk + zlib.crc32(chunk).to_bytes(4) if kind == "png" else creator.encode()

    return content.replace(stored(old), stored(new), 1)
