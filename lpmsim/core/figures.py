"""The look that all figures share, and saving one without replacing a user's file.

A saved file names lpmsim as its creator, with a checksum of the file. So one that lpmsim did not write, or
that someone has edited since, is known and never replaced.
"""

import hashlib
import io
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator
from PIL.PngImagePlugin import putchunk

from lpmsim.core.errors import InputError, printable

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
_SMALL_TYPE: dict[Any, Any] = {
    **dict.fromkeys(("font.size", "axes.titlesize", "legend.fontsize"), 8),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 7),
    "legend.handlelength": 2.3,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.3,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
}
NARROW = 5.0  # inches, below which a figure is set in smaller type

CREATOR = "lpmsim " + "0" * 16  # saving fills in the checksum
_UNDATED: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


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
    with matplotlib.rc_context(_SETTINGS | (_SMALL_TYPE if width < NARROW else {})):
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


def label_log_axis(axis: Axis, most: int = 6) -> None:
    """Label a log axis with up to about `most` plain numbers, however short it is. Set its limits first."""
    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high / low)
    if decades < 0.8:
        axis.set_major_locator(MaxNLocator(most - 1, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 5) if 3 * decades < most else (1, 3) if 2 * decades < most else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=most + 2))
    axis.set_major_formatter(lambda value, place: Formatter.fix_minus(f"{value:.10g}"))
    axis.set_minor_locator(NullLocator())  # their ticks would take most of the time of drawing


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """The suffix chooses PNG, PDF or SVG. Missing folders are made."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _UNDATED:
        raise InputError(f"{path}: a figure's name should end in .png, .pdf or .svg")
    image = io.BytesIO()
    dpi = 300 if figure.get_figwidth() < NARROW else 150
    figure.savefig(image, format=kind, dpi=dpi, metadata={"Creator": CREATOR, **_UNDATED[kind]})
    save_signed(image.getvalue(), path, "figure")


def save_signed(content: bytes, path: str | os.PathLike[str], what: str) -> None:
    """Write a figure or a report, which holds CREATOR, unless that would replace a user's file."""
    target = Path(path).expanduser().resolve()
    if any(folder.name == "results" and (folder.parent / "run.json").exists() for folder in target.parents):
        raise InputError(f"{path}: a run's results/ holds Parquet parts alone. Choose another folder")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if target.exists() and not (target.is_file() and _is_unedited(target.read_bytes())):
            raise InputError(
                f"{path} exists, and is not an unedited lpmsim {what}: delete it or choose another name"
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(_with_creator(content, CREATOR, _signature(content)))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _signature(content: bytes) -> str:
    return f"lpmsim {hashlib.sha256(content).hexdigest()[:16]}"


def _is_unedited(content: bytes) -> bool:
    if not content:  # a placeholder, such as mktemp makes
        return True
    found = re.search(rb"lpmsim [0-9a-f]{16}", content)
    signature = found[0].decode() if found else CREATOR
    return signature == _signature(_with_creator(content, signature, CREATOR))


def _with_creator(content: bytes, old: str, new: str) -> bytes:
    stored = _png_chunk if content.startswith(b"\x89PNG") else str.encode
    return content.replace(stored(old), stored(new), 1)


def _png_chunk(creator: str) -> bytes:
    chunk = io.BytesIO()
    putchunk(chunk, b"tEXt", b"Creator\0" + creator.encode())
    return chunk.getvalue()
