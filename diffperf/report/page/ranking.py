"""The page of a ranking."""

from pathlib import Path

from diffperf.diagnose.ranking import winners
from diffperf.report.page.charts import palette
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.sections.stacks import stack_bars
from diffperf.report.page.wording import duration, sample_notes
from diffperf.report.terminal.plain import printable

_MOST_BARS = 40
_NAMES = Column("name", "Variant", "code"), Column("gpu", "GPU")
_COLUMNS = (
    Column("rank", "#", "d"),
    *_NAMES,
    Column("time_us", "Time, µs", "amount"),
    Column("slowdown", "Against the best", ",.2f"),
    Column("launches", "Launches", ",d"),
    Column("bound_by", "Bound by"),
    Column("time_us", "Stack", "stack"),
    Column("folder", "Folder", "code"),
)


def page(result: Record, _folder: Path) -> Page:
    entries, is_by_gpu = result["entries"], result["is_by_gpu"]
    ranked = [{**each["settings"], **each, **each["stack_us"]} for each in entries if each["rank"]]
    failed = [each for each in entries if not each["rank"]]
    gpus = list(dict.fromkeys(each["gpu"] for each in ranked))
    best = (each for each in ranked if each["rank"] == 1)
    return Page(
        title=result["name"],
        subtitle="The time of each one's kernels, without its copies and the host's own work",
        headline=" ".join(winners(entries, is_by_gpu)),
        stats={
            **{
                f"Best on {x['gpu']}" if is_by_gpu else "Best": duration(x["time_us"]) for x in best
            },
            "Ranked": f"{len(ranked):,}",
            "Failed": f"{len(failed):,}",
        },
        notes=sample_notes(*entries),
        sections=[
            Section(
                "Ranking",
                [_bars(ranked, len(gpus), is_by_gpu), Table("ranking", "", _COLUMNS, ranked)],
            ),
            Section(
                "Failed", [Table("failed", "", (*_NAMES, Column("error", "", "prose")), failed)]
            ),
        ],
    )


def _bars(ranked: list[dict], gpus: int, is_by_gpu: bool) -> Chart | None:
    most = max(_MOST_BARS // max(gpus, 1), 1) if is_by_gpu else _MOST_BARS
    if not (shown := [each for each in ranked if each["rank"] <= most]):
        return None
    labels = [printable(f"{x['name'][-48:]}" + f" · {x['gpu']}" * (gpus > 1)) for x in shown]
    figure = stack_bars(labels, [each["stack_us"] for each in shown], "µs")
    for row, each in enumerate(shown):
        if row and each["rank"] == 1:
            figure.add_rule(row - 0.5, palette.FAINT)
    return Chart("ranking", "", figure)
