"""A `Plot` as a Matplotlib figure, for export."""

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from diffperf.report.page.charts import style
from diffperf.report.page.charts.palette import FULL_INCHES
from diffperf.report.page.charts.plot import Box, Label, Mark, Plot, Scale, Steps
from diffperf.report.terminal.plain import printable


def figure_of(plot: Plot) -> Figure:
    with style.styled():
        figure, axes = style.new_axes(FULL_INCHES, plot.height_inches)
        named = set()
        for depth, mark in enumerate(plot.marks):
            series = getattr(mark, "series", "")
            _draw(axes, mark, "" if series in named else series, depth)
            named.add(series)
        x, y = ("log" if each.is_log else "linear" for each in (plot.x, plot.y))
        axes.set(xscale=x, yscale=y, xlabel=plot.x.title, ylabel=plot.y.title)
        if plot.y.is_named:
            style.label_rows(axes, list(plot.y.ticks.values()))
        else:
            _set_ticks(axes.yaxis, plot.y)
        _set_ticks(axes.xaxis, plot.x)
        axes.set(xlim=plot.x[:2], ylim=plot.y[:2])
        axes.axis("on" if plot.x.ticks else "off")
        style.legend_on_top(figure)
    return figure


def _set_ticks(axis: Axis, scale: Scale) -> None:
    axis.set_ticks(list(scale.ticks), scale.ticks.values())
    axis.set_ticks([], minor=True)
    axis.grid(scale.has_grid)


def _draw(axes: Axes, mark: Mark, series: str, depth: int) -> None:
    if isinstance(mark, Box):
        place, edge = (mark.middle, mark.width, mark.height, mark.left), mark.is_outlined
        [box] = axes.barh(*place, color=mark.colour, label=series, ec="white", lw=1.2 * edge)
        if mark.tip:
            style.add_tooltip(box, mark.tip)
    elif isinstance(mark, Steps):
        look = {"color": mark.colour, "label": series, "zorder": -depth}
        axes.stairs(mark.tops, mark.edges, baseline=mark.floor, fill=True, **look)  # type: ignore[arg-type]
    elif isinstance(mark, Label):
        words, look = printable(mark.text), {"ha": mark.align, "va": "center", "color": mark.colour}
        axes.annotate(words, mark[:2], mark.nudge_points, "data", "offset points", size=8, **look)  # type: ignore[arg-type]
    else:
        form, width = mark.marker or "-", mark.width_points
        axes.plot(mark.xs, mark.ys, form, color=mark.colour, lw=width, ms=5, label=series)
