"""What a page holds. Each verb's module fills it in, and the template lays it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from diffperf.report.page.charts.plot import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    # A number's format, `amount` or `change`; `setting`, a GPU field's value; `text`, `prose`,
    # `code` or `flag`; `kernel`, a name to demangle; `node`, a path in the tree; or a bar: `share`,
    # or `stack`, of the row's parts.
    form: str = "text"


@dataclass(frozen=True)
class Table:
    """The page shows `columns` of the first rows. The DataFrame has every key of every row."""

    name: str | None  # in `Report.tables`; None for an excerpt of another table
    title: str
    columns: Sequence[Column]
    rows: Sequence[Record]
    most_rows: int = 1000
    folded: bool = False


@dataclass(frozen=True)
class Chart:
    name: str  # in `Report.figures`, and the stem of its file
    title: str
    figure: "Plot | Figure"
    caption: str = ""
    beside_page: bool = False  # `save_html` also writes it as SVG


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Detail:
    """One kernel's tables, closed until it is clicked."""

    kernel: str
    summary: str
    stack: Record
    blocks: Sequence[Table]


@dataclass(frozen=True)
class Listing:
    """A kernel's source. Each line has its costs, and its `instructions` under it."""

    kernel: str
    file: str
    lines: Sequence[Record]
    is_open: bool


Block = Table | Chart | Command | Detail | Listing


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block | None]  # None, and a table without rows, are left out
    intro: str = ""

    @property
    def filled(self) -> list[Block]:
        return [b for b in self.blocks if b and not (isinstance(b, Table) and not b.rows)]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    headline: str  # the one sentence to take away
    stats: Mapping[str, str]  # by label
    sections: Sequence[Section]
    findings: Sequence[Record] | None = None  # None if the run did not look for any
    notes: Sequence[str] = ()  # what limits the figures
