"""Numbers and terms as a page words them."""

import math
from collections.abc import Mapping
from typing import Any

from diffperf.report.page.content import Column, Record, Table
from diffperf.report.terminal.plain import setting
from diffperf.results.gpu_label import GpuLabel


def amount(value: float | None) -> str:
    """At least three significant digits, and no exponent."""
    if value is None:
        return "n/a"
    decimals = min(max(2 - math.floor(math.log10(abs(value))), 0), 4) if value else 0
    return f"{value:z,.{decimals}f}"


def time_unit(time_us: float) -> tuple[float, str]:
    """The unit that suits a time, and its length in microseconds."""
    size = abs(time_us)
    return (1e6, "s") if size >= 1e6 else (1e3, "ms") if size >= 1e3 else (1.0, "µs")


def duration(time_us: float | None) -> str:
    if time_us is None:
        return "n/a"
    unit_us, unit = time_unit(time_us)
    return f"{amount(time_us / unit_us)} {unit}"


def share(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def percent(fraction: float | None, form: str = ".0%") -> str:
    return "n/a" if fraction is None else format(fraction, form)


def sample_notes(*results: Record) -> list[str]:
    """What qualifies the times of results, or of parts of one."""
    if any(each.get("rough") for each in results):
        return [
            "These times are a rough guess. Some kernels are extrapolated from a sample of their"
            " blocks that may not stand for the others. Trace their grids whole."
        ]
    extrapolated = any(each.get("extrapolated") for each in results)
    return ["Some kernels are extrapolated from a sample of their blocks."] * extrapolated


def gpu_notes(result: Record) -> list[str]:
    return label.notes if (label := GpuLabel.stored_in(result)) else []


def gpu_summary(result: Record, gpu: Record) -> str:
    """`gpu` has the fields of the one that `result` names."""
    name = f"{label}: " if (label := GpuLabel.stored_in(result)) else ""
    l2_mib = gpu["l2.slice_kib"] * gpu["l2.slices_per_channel"] * gpu["dram.channels"] / 1024
    return (
        f"{name}{gpu['sm.count']} SMs at {gpu['clock.core_mhz']:,.0f} MHz,"
        f" {gpu['sm.warps']} warps each, {l2_mib:.3g} MiB of L2,"
        f" {gpu['dram.channels']} DRAM channels"
    )


def gpu_table(gpu: Record, title: str) -> Table:
    rows = [{"field": key, "value": value} for key, value in gpu.items()]
    columns = Column("field", "Field", "code"), Column("value", "Value", "setting")
    return Table("gpu", title, columns, rows, folded=True)


def workload_name(weights: Mapping[str, Any]) -> str:
    names = [name if w == 1 else f"{setting(w)} x {name}" for name, w in weights.items()]
    return " + ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)


def size(count_bytes: float) -> str:
    for unit_bytes, unit in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if count_bytes >= unit_bytes:
            return f"{count_bytes / unit_bytes:,.4g} {unit}"
    return f"{count_bytes:,.0f} B"
