"""The page of a calibration."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from diffperf.report.page.charts import palette, style
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.wording import gpu_notes, gpu_summary, sample_notes
from diffperf.report.terminal.plain import counted, setting

_MOST_PARAMETERS = 60
_NOTHING_HELD_OUT = "Nothing was held out, so the error on other kernels may be larger."
_REFITTED = "That GPU was then refitted to all measurements. The predictions below are from before."
_BAND = "The band is ±10%."
_ROUNDS = "The simulator checks where each descent on the scaler ends."


@style.styled()
def page(result: Record, _folder: Path) -> Page:
    errors, parameters = result["errors"], result["parameters"]
    rows = [
        row
        | {
            f"{when}_error": row[f"{when}_cycles"] / row["measured_cycles"] - 1
            for when in ("before", "after")
        }
        for row in result["rows"]
    ]
    judged = errors["held_out"] or errors["fitted"]
    subject = "the held-out measurements" if errors["held_out"] else "the fitted measurements"
    labels = {"fitted": "fitted", "held_out": "held out", "refitted": "all, after the refit"}
    stats = {
        f"Error, {label}": f"{each['before_pct']:.1f}% → {each['after_pct']:.1f}%"
        for key, label in labels.items()
        if (each := errors.get(key))
    }
    determined = sum(bool(each["determined"]) for each in parameters)
    rounds = [{"round": number, **each} for number, each in enumerate(result["rounds"])]
    notes = [] if errors["held_out"] else [_NOTHING_HELD_OUT]
    measurements = counted(len(rows), "measurement")
    return Page(
        title=result.get("name", "Calibration"),
        subtitle=f"{counted(len(parameters), 'parameter')} fitted to {measurements},"
        f" starting from {gpu_summary(result, result['start'])}",
        headline=f"On {subject}, the simulator's mean error went from"
        f" {judged['before_pct']:.1f}% to {judged['after_pct']:.1f}%. The GPU is in gpu.yaml.",
        stats=stats | {"Parameters determined": f"{determined} of {len(parameters)}"},
        notes=gpu_notes(result)
        + ([_REFITTED] if result.get("refitted") else notes)
        + sample_notes(result),
        sections=[
            Section(
                "The fit",
                [
                    Chart("fit", "Predicted against measured", _fit(rows), _BAND, beside_page=True),
                    Chart("loss", "Loss", _loss(rounds), _ROUNDS, beside_page=True),
                    _row_table(sorted(rows, key=lambda row: -abs(row["after_error"]))),
                    Table("rounds", "", (), rounds),
                ],
            ),
            Section("Parameters", [_intervals(parameters), _parameter_table(parameters)]),
        ],
    )


def _row_table(rows: Sequence[Record]) -> Table:
    columns = (
        Column("name", "Measurement", "kernel"),
        Column("workload", "Workload"),
        Column("held_out", "Held out", "flag"),
        Column("measured_cycles", "Measured cycles", ",.0f"),
        Column("after_cycles", "Predicted", ",.0f"),
        Column("before_error", "Error before", "+z.1%"),
        Column("after_error", "Error after", "+z.1%"),
    )
    return Table("measurements", "Measurements, the worst first", columns, rows)


def _parameter_table(parameters: Sequence[Record]) -> Table:
    columns = (
        Column("key", "Field", "code"),
        Column("unit", "Unit"),
        *(Column(key, key.title(), "amount") for key in ("start", "value", "low", "high")),
        Column("determined", "Determined", "flag"),
        Column("entangled_with", "Cannot be told from", "code"),
        Column("suite_kernel", "Suite kernel that measures it", "code"),
    )
    return Table("parameters", "", columns, parameters)


def _fit(rows: Sequence[Record]) -> Figure:
    figure, axes = style.new_axes(palette.HALF_INCHES, 4.3)
    cycles = [row[f"{key}_cycles"] for row in rows for key in ("measured", "before", "after")]
    ends = np.array([min(cycles) / 1.4, max(cycles) * 1.4])
    axes.fill_between(ends, 0.9 * ends, 1.1 * ends, color=palette.GRID, linewidth=0)
    axes.plot(ends, ends, color=palette.MUTED, linewidth=0.6)
    for when, colours in (("before", ("#aab4c0",) * 2), ("after", (palette.ACCENT, palette.WORSE))):
        for is_held_out, marker, colour in zip((False, True), "oD", colours, strict=True):
            if some := [row for row in rows if bool(row["held_out"]) == is_held_out]:
                axes.plot(
                    [row["measured_cycles"] for row in some],
                    [row[f"{when}_cycles"] for row in some],
                    marker,
                    color=colour,
                    markerfacecolor="none" if when == "before" else colour,
                    markersize=4,
                    label=when + ", held out" * is_held_out,
                    rasterized=len(rows) > 1000,
                )
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    axes.set(xlabel="measured cycles", ylabel="predicted cycles")
    style.plain_numbers(axes.xaxis)
    style.plain_numbers(axes.yaxis)
    axes.legend(loc="upper left")
    return figure


def _loss(rounds: Sequence[Record]) -> Figure:
    figure, axes = style.new_axes(palette.HALF_INCHES, 4.3)
    descents = [each for each in rounds if each["descent"]]
    for each in descents:
        steps = np.linspace(each["round"] - 1, each["round"], len(each["descent"]))
        label = "scaler, descending" if each is descents[0] else None
        axes.plot(steps, each["descent"], color="#9db8d9", label=label)
    marks = (
        (True, "o", palette.ACCENT, "simulator"),
        (False, "x", palette.WORSE, "simulator, rejected"),
    )
    for is_accepted, marker, colour, label in marks:
        if some := [each for each in rounds if bool(each["accepted"]) == is_accepted]:
            places, losses = [each["round"] for each in some], [each["loss"] for each in some]
            axes.plot(places, losses, marker, color=colour, label=label)
    low, high = axes.dataLim.intervaly
    axes.set(xlabel="round", ylabel="loss", yscale="log" if high > 8 * low > 0 else "linear")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.grid(axis="y")
    style.plain_numbers(axes.yaxis)
    if rounds:
        axes.legend(loc="upper right")
    return figure


def _intervals(parameters: Sequence[Record]) -> Chart | None:
    if not (shown := [each for each in parameters if each["value"] > 0][:_MOST_PARAMETERS]):
        return None
    labels = [f"{each['key']} = {setting(each['value'], 4)}" for each in shown]
    figure, axes = style.row_axes(labels)
    # As multiples of the fitted value, since a start may be 0. An open end runs off the axes.
    start, low, high = (
        np.array(
            [open_end if each[key] is None else each[key] / each["value"] for each in shown]
        ).clip(1 / 64, 64)
        for key, open_end in (("start", 1), ("low", 0), ("high", np.inf))
    )
    rows, known = np.arange(len(shown)), np.array([bool(each["determined"]) for each in shown])
    axes.axvline(1, color=palette.MUTED, linewidth=0.8)
    for some, colour, label in (
        (known, palette.ACCENT, "interval"),
        (~known, palette.FAINT, "not determined"),
    ):
        if some.any():
            axes.hlines(rows[some], low[some], high[some], color=colour, linewidth=6, label=label)
    axes.plot(start, rows, "o", color=palette.WORSE, markerfacecolor="white", ms=5, label="start")
    reach = np.clip(np.max([start, 1 / start, high, 1 / low]) * 1.15, 2.2, 8.8)
    axes.set(xscale="log", xlabel="multiple of the fitted value")
    axes.set_xticks(2.0 ** np.arange(-3, 4), ["1/8", "1/4", "1/2", "1", "2", "4", "8"])
    axes.set_xticks([], minor=True)
    axes.set_xlim(1 / reach, reach)
    style.legend_on_top(figure)
    return Chart("parameters", "", figure)
