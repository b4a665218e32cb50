"""The page of `remedy`."""

from pathlib import Path

from diffperf.report.page.content import Column, Page, Record, Section, Table
from diffperf.report.page.wording import duration
from diffperf.results.gpu_label import GpuLabel
from diffperf.results.remedy import outcome, source_of_times

_COLUMNS = (
    Column("kind", "Waste", "code"),
    Column("action", "Action", "code"),
    Column("call", "Call", "code"),
    Column("place", "At"),
    Column("calls", "Calls", ",d"),
    Column("applied", "Applied", ",d"),
)


def page(result: Record, _folder: Path) -> Page:
    label = GpuLabel.stored_in(result)
    return Page(
        title=result["name"],
        subtitle=f"Modelled on {label}" if label else "Measured on a real GPU",
        headline=outcome(result),
        stats={
            "Before": duration(result["before_us"]),
            "After": duration(result["after_us"]),
            "Fixes": f"{len(result['fixes']):,}",
            "Outputs": "equal" if result["outputs_equal"] else "different",
        },
        findings=result["findings"] or None,
        notes=[source_of_times(result), *result["notes"]],
        sections=[
            Section(
                "The plan",
                [Table("fixes", "", _COLUMNS, result["fixes"])],
                "A fix is applied to a call only if its check at run time finds it safe.",
            )
        ],
    )
