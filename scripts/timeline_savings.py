"""Print the table of docs/kernels/timelines.md: predicted savings beside measured ones."""

import argparse
import warnings
from pathlib import Path

import diffperf

PAIRS = (
    ("sum_1_per_element_d2h.json.gz", "sum_3_one_d2h.json.gz"),
    ("streams_blocking.json.gz", "streams_non_blocking.json.gz"),
    ("copy_pageable.sqlite", "copy_pinned.sqlite"),
    ("copy_pinned.sqlite", "copy_pageable.sqlite"),
)
UNPAIRED = ("power_iteration.sqlite", "h100_2gpu_training.sqlite")


def milliseconds(time_us: float | None) -> str:
    return "" if time_us is None else f"{time_us / 1000:,.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the profiles that the docs list")
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore", diffperf.ModelWarning)
    print("| Before | After | Span | Top finding | In its calls | Predicted | Ceiling | Measured |")
    print("|---|---|--:|---|--:|--:|--:|--:|")
    for name, fixed in (*PAIRS, *((name, None) for name in UNPAIRED)):
        before = diffperf.timeline(folder / name)
        top = before.findings[0]
        measured = before.span_us - diffperf.timeline(folder / fixed).span_us if fixed else None
        cells = [f"`{each.partition('.')[0]}`" if each else "" for each in (name, fixed)]
        cells += [milliseconds(before.span_us), f"`{top.kind}`"]
        cells += map(milliseconds, (top.recorded_us, top.saved_us, top.ceiling_us, measured))
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
