"""A result folder's report."""

import importlib
import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from diffperf.report import FORMATS, PAGE_FILE
from diffperf.report.page.charts.plot import Plot
from diffperf.report.page.content import Block, Chart, Page, Table
from diffperf.report.page.markup import render
from diffperf.results.stored import Stored, read_stored
from diffperf.support.errors import InputError
from diffperf.support.files import write_text
from diffperf.support.names import demangled
from diffperf.support.outputs import Kind, writing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# Each has a module of its name here, with a function `page`.
_VERBS = (
    "simulate",
    "sweep",
    "search",
    "calibrate",
    "compare",
    "counters",
    "timeline",
    "memory",
    "suite",
    "ranking",
    "remedy",
)


@dataclass(frozen=True, eq=False)
class Report:
    """The page of a stored result, and the figures and tables that it is made of."""

    folder: Path
    verb: str  # that wrote the result
    _stored: Stored = field(repr=False)
    _page: Page = field(repr=False)

    @cached_property
    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures by name. Changes to them show in what is saved afterwards."""
        return self._drawn

    @cached_property
    def _drawn(self) -> dict[str, "Figure"]:
        from diffperf.report.page.charts.figures import figure_of

        charts = {each.name: each.figure for each in self._blocks() if isinstance(each, Chart)}
        return {name: figure_of(x) if isinstance(x, Plot) else x for name, x in charts.items()}

    @cached_property
    def tables(self) -> dict[str, "pd.DataFrame"]:
        """DataFrames by name, with every row and with kernel names demangled in full."""
        import pandas as pd  # only a sweep's page needs it

        rows = {"findings": self._page.findings} if self._page.findings else {}
        rows |= {b.name: b.rows for b in self._blocks() if isinstance(b, Table) and b.name}
        frames = {name: pd.DataFrame(list(each)) for name, each in rows.items()}
        for frame in frames.values():
            for key in frame.columns.intersection(["kernel", "kernel_b"]):
                frame[key] = frame[key].map(demangled, na_action="ignore")
        return frames

    def save_html(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the page, by default as `report.html` in the folder, and return its path.

        For a calibration, `fit.svg` and `loss.svg` are written beside it.
        """
        path = self.folder / PAGE_FILE if path is None else Path(path)
        verb = "run" if "program" in self._stored.fields else self.verb
        with self._stored.reading():  # figures that the user has had may have changed
            text = render(self._page, verb, vars(self).get("figures", {}))
        charts = (each for each in self._blocks() if isinstance(each, Chart))
        beside = {f"{x.name}.svg": self._drawn[x.name] for x in charts if x.beside_page}
        names = [*beside, *[PAGE_FILE] * (path.name == PAGE_FILE)]  # any other is the caller's
        with writing(path.parent, Kind.RESULT, names, adds=True) if names else nullcontext():
            write_text(path, text)
            _save_figures(beside, path.parent)
        return path

    def save_figures(
        self, format: str = "pdf", folder: str | os.PathLike[str] | None = None
    ) -> list[Path]:
        """Write each figure as `pdf` or `svg`, by default in `figures/`, and return their paths."""
        if format not in FORMATS:
            raise InputError(f"format must be {' or '.join(FORMATS)}, not {format}")
        is_usual = folder is None or Path(folder).resolve() == self.folder.resolve() / "figures"
        folder, below = (self.folder, "figures/") if is_usual else (Path(folder or ""), "")
        figures = {f"{below}{name}.{format}": each for name, each in self._drawn.items()}
        with writing(folder, Kind.RESULT, figures, adds=True):
            _save_figures(figures, folder)
        return [folder / name for name in figures]

    def _blocks(self) -> Iterator[Block]:
        return (block for section in self._page.sections for block in section.filled)


def _save_figures(figures: dict[str, "Figure"], folder: Path) -> None:
    for name, figure in figures.items():
        from diffperf.report.page.charts.style import save_figure

        save_figure(figure, folder / name)


def load_report(folder: str | os.PathLike[str]) -> Report:
    """Make the report of the result in `folder`, from its files alone. Nothing is written.

    Raises:
        InputError: The folder has no result, or a damaged one, or one of a newer release.
    """
    stored = read_stored(folder)
    if stored.verb not in _VERBS:
        raise InputError(f"{stored.path} is a result of {stored.verb}, which this release lacks")
    module = importlib.import_module(f"{__package__}.{stored.verb}")
    with stored.reading() as fields:
        page = module.page(fields, stored.path.parent)
    return Report(stored.path.parent, stored.verb, stored, page)
