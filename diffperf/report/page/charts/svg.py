"""A `Plot` as SVG for the page. Lengths are in points."""

import math
from typing import Any
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element, SubElement, tostring

from diffperf.report.page.charts.palette import FAINT, FULL_INCHES, GRID, INK, MUTED
from diffperf.report.page.charts.plot import Box, Label, Line, Mark, Plot, Scale, Steps
from diffperf.report.terminal.plain import printable

_WIDTH = 72 * FULL_INCHES
_FONT, _LABEL_FONT, _LINE = 9, 8, 15
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_MARKERS = {"o": "m-3 0a3 3 0 1 0 0-.1z", "s": "m-3-3h6v6h-6z", "^": "m0-3.5 3.5 6.5h-7z"}


def svg_of(plot: Plot) -> str:
    page = _Page(plot)
    page.axes()
    areas = [each for each in plot.marks if isinstance(each, Steps)]
    for mark in (*reversed(areas), *(x for x in plot.marks if not isinstance(x, Steps))):
        page.mark(mark)
    page.legend()
    return tostring(page.root, "unicode")


def _text_width(text: str) -> float:
    """In a wide font, since the browser chooses one."""
    return _FONT * sum(1 if east_asian_width(each) in "WF" else 0.62 for each in text)


def _along(scale: Scale, value: float) -> float:
    start, end, value = map(math.log if scale.is_log else float, (*scale[:2], value))
    return (value - start) / (end - start)


def _add(parent: Element, tag: str, **values: Any) -> Element:
    texts = (f"{x:.1f}" if isinstance(x, float) else str(x) for x in values.values())
    return SubElement(
        parent, tag, {k.replace("_", "-"): x for k, x in zip(values, texts, strict=True)}
    )


class _Page:
    def __init__(self, plot: Plot) -> None:
        self._plot, height = plot, 72 * plot.height_inches
        names = max(map(_text_width, plot.y.ticks.values()), default=0)
        self._left, self._right = names + 8 + _LINE * bool(plot.y.title), _WIDTH - 12
        is_headed = any(isinstance(x, Label) and _along(plot.y, x.y) >= 1 for x in plot.marks)
        self._top = 4 + _LINE * (bool(plot.legend) + is_headed)
        self._bottom = height - 4 - _LINE * (bool(plot.x.ticks) + bool(plot.x.title))
        self.root = Element("svg", viewBox=f"0 0 {_WIDTH:.1f} {height:.1f}")

    def _x(self, value: float) -> float:
        return self._left + (self._right - self._left) * _along(self._plot.x, value)

    def _y(self, value: float) -> float:
        return self._bottom + (self._top - self._bottom) * _along(self._plot.y, value)

    def _text(self, x: float, y: float, text: str, colour: str, align: str, **more: Any) -> None:
        look = {"fill": colour, "text_anchor": _ANCHORS[align], "font_size": _FONT} | more
        _add(self.root, "text", x=x, y=y, dy=".35em", **look).text = printable(text)

    def _stroke(self, xs: Any, ys: Any, colour: str, width: float = 0.8) -> None:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        _add(self.root, "polyline", points=points, fill="none", stroke=colour, stroke_width=width)

    def axes(self) -> None:
        x, y = self._plot.x, self._plot.y
        left, right, top, bottom = self._left, self._right, self._top, self._bottom
        for at, name in zip(map(self._x, x.ticks), x.ticks.values(), strict=True):
            self._stroke((at, at), (top if x.has_grid else bottom, bottom + 3), GRID)
            self._text(at, bottom + 10, name, MUTED, "center")
        for at, name in zip(map(self._y, y.ticks), y.ticks.values(), strict=True):
            if y.has_grid:
                self._stroke((left, right), (at, at), GRID)
            self._text(left - 5, at, name, INK if y.is_named else MUTED, "right")
        if x.ticks:
            self._stroke((left, right), (bottom, bottom), FAINT)
            self._text((left + right) / 2, bottom + 10 + _LINE, x.title, MUTED, "center")
        if y.title:
            self._text(-(top + bottom) / 2, 6, y.title, MUTED, "center", transform="rotate(-90)")

    def mark(self, mark: Mark) -> None:
        if isinstance(mark, Box):
            left, right = sorted(map(self._x, (mark.left, mark.left + mark.width)))
            top, bottom = sorted(self._y(mark.middle + side * mark.height) for side in (-0.5, 0.5))
            group = _add(self.root, "g", stroke="white" if mark.is_outlined else "none")
            if mark.tip:
                _add(group, "title").text = printable(mark.tip)
            size = {"width": right - left, "height": bottom - top}
            _add(group, "rect", x=left, y=top, fill=mark.colour, **size)
        elif isinstance(mark, Steps):
            first, *ends = map(self._x, mark.edges)
            steps = (f"V{self._y(y):.1f}H{x:.1f}" for x, y in zip(ends, mark.tops, strict=True))
            floor = f"{self._y(mark.floor):.1f}"
            _add(
                self.root,
                "path",
                d=f"M{first:.1f} {floor}{''.join(steps)}V{floor}",
                fill=mark.colour,
            )
        elif isinstance(mark, Label):
            x, y = self._x(mark.x) + mark.nudge_points[0], self._y(mark.y) - mark.nudge_points[1]
            self._text(x, y, mark.text, mark.colour, mark.align, font_size=_LABEL_FONT)
        elif mark.marker:
            for x, y in zip(mark.xs, mark.ys, strict=True):
                self._marker(self._x(x), self._y(y), mark)
        else:
            xs, ys = map(self._x, mark.xs), map(self._y, mark.ys)
            self._stroke(xs, ys, mark.colour, mark.width_points)

    def _marker(self, x: float, y: float, mark: Box | Steps | Line) -> None:
        form = _MARKERS[getattr(mark, "marker", None) or "s"]
        _add(self.root, "path", d=f"M{x:.1f} {y:.1f}{form}", fill=mark.colour)

    def legend(self) -> None:
        at = self._right
        for name, mark in reversed(self._plot.legend.items()):
            at -= _text_width(name) + 16
            self._marker(at, 8, mark)
            self._text(at + 7, 8, name, INK, "left")
