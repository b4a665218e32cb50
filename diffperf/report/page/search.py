"""The page of a search."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from diffperf.report.page.charts import palette, style
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.wording import (
    duration,
    gpu_notes,
    gpu_summary,
    gpu_table,
    sample_notes,
    share,
    workload_name,
)
from diffperf.report.terminal.plain import setting


@style.styled()
def page(result: Record, _folder: Path) -> Page:
    start, winner = result["start"], result["winner"]
    speedup = start["time_us"] / winner["time_us"]
    rounds = [
        {"round": number}
        | {key: trial[key] for key in ("area_mm2", "predicted_us", "time_us")}
        | {"power_watts": trial.get("power_watts")}
        | {"error": trial["predicted_us"] and trial["predicted_us"] / trial["time_us"] - 1}
        | {"winner": trial["changes"] == winner["changes"]}
        for number, trial in enumerate((start, *result["trials"]))
    ]
    fields = [
        {
            "field": key,
            "start": start["gpu"][key],
            "winner": winner["changes"].get(key, start["gpu"][key]),
        }
        | dict(zip(("low", "high"), result["bounds"].get(key, (None, None)), strict=True))
        for key in {**result["bounds"], **winner["changes"]}
    ]
    traces = [
        {"trace": name, "start_us": before, "winner_us": winner["traces_us"][name]}
        | {"speedup": share(before, winner["traces_us"][name])}
        for name, before in start["traces_us"].items()
    ]
    return Page(
        title=workload_name(result["weights"]),
        subtitle=f"A search from {gpu_summary(result, start['gpu'])}",
        headline=(
            f"In the simulator the winner has {speedup:.2f} times the speed of the start, on"
            f" {winner['area_mm2']:,.1f} mm²{_energy_delay(result)}. It is in gpu.yaml."
            if winner["changes"]
            else "The search found nothing better than the start within the budget."
        ),
        stats={
            "Start": duration(start["time_us"]),
            "Winner": duration(winner["time_us"]),
            "Speed-up": f"{speedup:.2f}x",
            "Area": f"{winner['area_mm2']:,.1f} mm²",
            "Budget": f"{result['budget_mm2']:,.1f} mm²",
        },
        notes=gpu_notes(result) + sample_notes(result),
        sections=[
            Section("The winner", [_moves(fields), _field_table(fields), _trace_table(traces)]),
            Section(
                "Progress",
                [Chart("progress", "", _progress(rounds)), _round_table(rounds)],
                "In each round the scaler proposes a design, and the simulator times it.",
            ),
            Section("GPU", [gpu_table(start["gpu"], "Every field of the start")]),
        ],
    )


def _energy_delay(result: Record) -> str:
    if result.get("minimise") != "edp":
        return ""
    start, winner = (result[x]["time_us"] * result[x]["energy_joules"] for x in ("start", "winner"))
    return f", and {winner / start:.2f} times its energy x delay"


def _field_table(fields: Sequence[Record]) -> Table:
    values = (Column(key, key.title(), "setting") for key in ("start", "winner", "low", "high"))
    return Table(
        "fields", "Fields", (Column("field", "Field", "code"), *values), fields, folded=True
    )


def _trace_table(traces: Sequence[Record]) -> Table:
    columns = (
        Column("trace", "Trace"),
        Column("start_us", "Start, µs", "amount"),
        Column("winner_us", "Winner, µs", "amount"),
        Column("speedup", "Speed-up", ".2f"),
    )
    return Table("traces", "Each trace", columns, traces)


def _round_table(rounds: Sequence[Record]) -> Table:
    columns = (
        Column("round", "Round", "d"),
        Column("area_mm2", "Area, mm²", ",.1f"),
        Column("power_watts", "Power, W", ",.0f"),
        Column("predicted_us", "Scaler, µs", "amount"),
        Column("time_us", "Simulator, µs", "amount"),
        Column("error", "Error", "+.1%"),
        Column("winner", "Winner", "flag"),
    )
    return Table("rounds", "", columns, rounds)


def _moves(fields: Sequence[Record]) -> Chart | None:
    if not (ranged := [each for each in fields if each["low"] != each["high"]]):
        return None
    labels = [f"{f['field']}: {setting(f['start'], 4)} → {setting(f['winner'], 4)}" for f in ranged]
    figure, axes = style.row_axes(labels)
    start, winner = (
        [(each[key] - each["low"]) / (each["high"] - each["low"]) for each in ranged]
        for key in ("start", "winner")
    )
    rows = range(len(ranged))
    axes.hlines(rows, 0, 1, color=palette.GRID, linewidth=7)
    axes.hlines(rows, start, winner, color=palette.ACCENT, linewidth=1.5)
    axes.plot(start, rows, "o", color=palette.MUTED, markerfacecolor="white", ms=7, label="start")
    axes.plot(winner, rows, "o", color=palette.ACCENT, ms=5, label="winner")
    axes.set_xticks([0, 1], ["lower bound", "upper bound"])
    style.legend_on_top(figure)
    return Chart("fields", "", figure, "A field that ends at a bound might gain from a wider one.")


def _progress(rounds: Sequence[Record]) -> Figure:
    figure, axes = style.new_axes(palette.FULL_INCHES, 2.8)
    axes.plot([each["time_us"] for each in rounds], "o-", color=palette.ACCENT, label="simulator")
    predicted = [each["predicted_us"] for each in rounds[1:]]
    axes.plot(
        range(1, len(rounds)), predicted, "x", color=palette.WORSE, label="scaler, beforehand"
    )
    for each in [each for each in rounds if each["winner"]][:1]:
        axes.plot(each["round"], each["time_us"], "*", color=palette.BETTER, ms=14, label="winner")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.set(xlabel="round (0 is the start)", ylabel="time, µs")
    axes.margins(y=0.12)
    axes.grid(axis="y")
    style.plain_numbers(axes.yaxis)
    style.legend_on_top(figure)
    return figure
