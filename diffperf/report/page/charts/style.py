"""The look that Matplotlib's figures share, and their files."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import Rectangle
from matplotlib.ticker import Formatter, LogLocator, NullLocator

from diffperf.report.page.charts.palette import FAINT, FULL_INCHES, GRID, INK, MUTED
from diffperf.report.page.charts.plot import log_steps, rows_inches, tick_label
from diffperf.report.terminal.plain import printable
from diffperf.support.errors import ModelWarning
from diffperf.support.files import atomic_path
from diffperf.support.outputs.unlisted import figure_mark

_CJK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei")
_TOOLTIP = "_tip:"  # legends pass over a label that begins with an underscore
_MISSING_GLYPH = r"Glyph \d+ .*missing from"
_RC: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,  # a name may hold dollar signs
    "axes.edgecolor": FAINT,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "grid.color": GRID,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "legend.handlelength": 1.0,
    "legend.columnspacing": 1.4,
    "legend.handletextpad": 0.5,
    "savefig.dpi": 200,  # of the dense parts, which are pixels
    "svg.fonttype": "none",  # text stays text, so that a browser finds a font for any letter
    "svg.hashsalt": "diffperf",  # the same result gives the same file
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved inside this, whatever the user's own settings are."""
    fonts = ["DejaVu Sans", *sorted(set(_CJK_FONTS) & set(fontManager.get_font_names()))]
    with matplotlib.style.context(["default", _RC | {"font.family": [*fonts, "sans-serif"]}]):
        yield


def new_axes(width_inches: float, height_inches: float) -> tuple[Figure, Axes]:
    figure = Figure((width_inches, height_inches), layout="constrained")
    return figure, figure.add_subplot()


def row_axes(labels: Sequence[str]) -> tuple[Figure, Axes]:
    figure, axes = new_axes(FULL_INCHES, rows_inches(len(labels)))
    label_rows(axes, labels)
    return figure, axes


def label_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Give the axes a row for each label, the first on top."""
    axes.set_yticks(range(len(labels)), map(printable, labels), color=INK, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    plain_numbers(axes.xaxis)


def add_tooltip(artist: Rectangle, text: str) -> None:
    artist.set_label(_TOOLTIP + printable(text))


def legend_on_top(figure: Figure, columns: int = 9) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside upper right", ncols=columns)


def plain_numbers(axis: Axis) -> None:
    axis.set_major_formatter(_PlainTicks())
    axis.set_minor_locator(NullLocator())  # they take longer to lay out than the rest
    if axis.get_scale() == "log":
        axis.set_major_locator(LogLocator(subs=log_steps(*sorted(axis.get_view_interval()))))


class _PlainTicks(Formatter):
    """Matplotlib's own use an offset or mathematical text for large numbers."""

    def __call__(self, value: float, pos: int | None = None) -> str:
        axis = cast(Axis, self.axis)
        scale = value if axis.get_scale() == "log" else max(map(abs, axis.get_view_interval()))
        return tick_label(value, scale)


def inline_svg(figure: Figure) -> str:
    """The page's script makes a tooltip of each id that `add_tooltip` asked for."""
    text = io.StringIO()
    boxes = (patch for axes in figure.axes for patch in axes.patches)
    tipped = [box for box in boxes if str(box.get_label()).startswith(_TOOLTIP)]
    for artist in tipped:
        artist.set_gid(str(artist.get_label()))
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)  # the browser draws the letters
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=unsigned)
    for artist in tipped:
        artist.set_gid("")  # an exported file must have valid ids
    return "<svg" + text.getvalue().partition("<svg")[2]


def save_figure(figure: Figure, path: Path) -> None:
    form = path.suffix[1:]
    metadata = {"Creator": figure_mark(path), "Date" if form == "svg" else "CreationDate": None}
    with styled(), atomic_path(path) as scratch, warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH)
        figure.savefig(scratch, format=form, metadata=cast(dict[str, Any], metadata))
    if form == "pdf" and any("missing from" in str(each.message) for each in caught):
        message = (
            f"{path} lacks some letters of a name, since no font here has them."
            " Install Noto Sans CJK, or export as SVG."
        )
        warnings.warn(message, ModelWarning, stacklevel=3)
