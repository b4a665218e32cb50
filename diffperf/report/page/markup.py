"""Fill the template. Everything is escaped there, except SVG, whose writer has done that."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from diffperf.report.page import wording
from diffperf.report.page.charts import palette
from diffperf.report.page.charts.plot import Plot
from diffperf.report.page.charts.svg import svg_of
from diffperf.report.page.content import Column, Page, Record, Table
from diffperf.report.page.sections.tree import part_of
from diffperf.report.terminal.plain import printable, setting, shortened
from diffperf.support.names import demangled

_FOLDER = Path(__file__).parent / "template"
_TEXT_FORMS = ("text", "prose", "code", "kernel", "node", "stack", "flag")
_MOST_CHARACTERS = 600  # of a name in a tooltip; templates run to thousands


def render(page: Page, verb: str, figures: Mapping[str, Any]) -> str:
    """`figures` take the place of the charts of their names."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": wording.amount,
        "duration": wording.duration,
        "full_name": lambda name: demangled(name)[:_MOST_CHARACTERS],
        "is_half": lambda x: not isinstance(x, Plot) and x.get_figwidth() < palette.FULL_INCHES,
        "is_numeric": lambda column: column.form not in _TEXT_FORMS,
        "kind": lambda block: type(block).__name__.lower(),
        "number": _number,
        "part": part_of,
        "percent": wording.percent,
        "segments": _segments,
        "shortened": shortened,
        "shown_columns": _shown_columns,
        "svg": lambda chart: Markup(_svg(figures.get(chart.name, chart.figure))),
    }
    script = (_FOLDER / "page.js").read_text(encoding="utf-8")
    return environment.get_template("page.html").render(
        page=page,
        verb=verb,
        sections=[section for section in page.sections if section.filled],
        colours=palette.COLOURS,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _svg(figure: Any) -> str:
    if isinstance(figure, Plot):
        return svg_of(figure)
    from diffperf.report.page.charts.style import inline_svg

    return inline_svg(figure)


def _number(value: Any, form: str) -> str:
    if form == "setting":
        return setting(value, 5)
    if form in ("amount", "change"):
        return "+" * (form == "change" and value > 0) + wording.amount(value)
    return format(value, form)


def _shown_columns(table: Table) -> list[Column]:
    """Those in which some row on the page has a value."""
    rows = table.rows[: table.most_rows]
    return [c for c in table.columns if any(row.get(c.key) not in (None, "") for row in rows)]


def _segments(stack: Record) -> list[tuple[str, float]]:
    """Each part that is wide enough to see, with its percentage."""
    sizes = {part: stack.get(part) or 0.0 for part in palette.COLOURS}
    total = sum(sizes.values())
    return [(part, 100 * size / total) for part, size in sizes.items() if size > 0.005 * total]
