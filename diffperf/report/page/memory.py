"""The page of a trace's arrays."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from diffperf.report.page.charts import palette, style
from diffperf.report.page.charts.plot import rows_inches
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.wording import amount, gpu_notes, gpu_summary, size
from diffperf.report.terminal.plain import counted, shortened

_MOST_ARRAYS = 20
_ADVICE = {
    "keep": "#aab4c0",
    "promote": palette.BETTER,
    "demote": palette.WORSE,
    "shrink": palette.ACCENT,
}
_ARRAY_COLUMNS = (
    Column("number", "#", "d"),
    Column("kernel", "Kernel", "kernel"),
    Column("name", "Array", "code"),
    Column("space", "Space"),
    Column("footprint_bytes", "Bytes per block", ",d"),
    Column("live_bytes", "Live at once", ",d"),
    Column("reuse", "Reads per value", ",.1f"),
    Column("block_reuse", "Reads per byte", ",.1f"),
    Column("advice", "Advice"),
    Column("warps_per_sm", "Warps/SM", "d"),
    Column("warps_per_sm_after", "After", "d"),
)


@style.styled()
def page(result: Record, _folder: Path) -> Page:
    kernels = result["kernels"]
    arrays = [
        {"number": number, "kernel": kernel["name"], **array}
        | {"warps_per_sm": kernel["occupancy"]["warps_per_sm"]}
        for number, kernel in enumerate(kernels, 1)
        for array in kernel["arrays"]
    ]
    arrays.sort(key=lambda row: (row["advice"] == "keep", -row["warp_instructions"]))
    advice = Counter(row["advice"] for row in arrays)
    changes = ", ".join(f"{word} {count:,}" for word, count in advice.items() if word != "keep")
    reasons = (*_ARRAY_COLUMNS[:3], Column("advice", "Advice"), Column("reason", "Why", "prose"))
    return Page(
        title=result["name"],
        subtitle=f"Arrays and their reuse, for {gpu_summary(result, result['gpu'])}",
        headline=f"Of {counted(len(arrays), 'array')}, {changes or 'none needs a change'}.",
        stats={"Launches": f"{len(kernels):,}", "Arrays": f"{len(arrays):,}"}
        | {f"To {word}": f"{advice[word]:,}" for word in _ADVICE if word != "keep"},
        findings=result["findings"],
        notes=gpu_notes(result),
        sections=[
            Section(
                "Footprint and reuse",
                [
                    _footprints(arrays),
                    Table("arrays", "Every array", _ARRAY_COLUMNS, arrays, most_rows=600),
                    Table(None, "Reasons", reasons, arrays[:100], folded=True),
                ],
                "Both are counted for one block. Shared memory pays where reuse is high.",
            ),
            Section("Occupancy", [_kernel_table(kernels)]),
        ],
    )


def _footprints(arrays: Sequence[Record]) -> Chart | None:
    first_launches: dict[tuple[str, str], Record] = {}
    for row in arrays:
        first_launches.setdefault((row["kernel"], row["name"]), row)
    if not (shown := list(first_launches.values())[:_MOST_ARRAYS]):
        return None
    labels = [
        f"{shortened(r['kernel'], 26)}: {shortened(r['name'], 22)} ({r['space']})" for r in shown
    ]
    figure = Figure((palette.FULL_INCHES, rows_inches(len(shown))), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    panels = (
        (left, "footprint_bytes", 1024, size, "footprint of a block, KiB"),
        (right, "block_reuse", 1, amount, "reads of each byte"),
    )
    for axes, key, unit, worded, label in panels:
        style.label_rows(axes, labels)
        for word, colour in _ADVICE.items():
            if rows := [place for place, row in enumerate(shown) if row["advice"] == word]:
                values = [shown[place][key] for place in rows]
                bars = axes.barh(rows, [v / unit for v in values], 0.66, color=colour, label=word)
                axes.bar_label(
                    bars, list(map(worded, values)), padding=3, size=8, color=palette.MUTED
                )
        axes.margins(x=0.22)
        axes.set_xlabel(label)
    style.legend_on_top(figure)
    caption = f"The first {_MOST_ARRAYS} of the table." * (len(first_launches) > _MOST_ARRAYS)
    return Chart("arrays", "", figure, caption)


def _kernel_table(kernels: Sequence[Record]) -> Table:
    rows = [
        {"number": number, "kernel": each["name"]}
        | {key: each[key] for key in ("shared_bytes", "registers")}
        | {key: each["occupancy"][key] for key in ("blocks_per_sm", "warps_per_sm", "limited_by")}
        for number, each in enumerate(kernels, 1)
    ]
    columns = (
        *_ARRAY_COLUMNS[:2],
        Column("shared_bytes", "Shared bytes", ",d"),
        Column("registers", "Registers", "d"),
        Column("blocks_per_sm", "Blocks/SM", "d"),
        Column("warps_per_sm", "Warps/SM", "d"),
        Column("limited_by", "Occupancy capped by"),
    )
    return Table("kernels", "", columns, rows)
