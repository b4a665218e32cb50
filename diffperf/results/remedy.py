"""The outcome of `remedy`, in words."""

from collections.abc import Mapping
from typing import Any


def outcome(result: Mapping[str, Any]) -> str:
    """From the keys of its `result.json`."""
    if not result["outputs_equal"]:
        return f"The fixes change the program: {result['difference']}."
    if not result["fixes"]:
        return "No fix that is safe makes it faster."
    change = result["after_us"] / result["before_us"] - 1
    how = f"{abs(change):.0%} {'more' if change > 0 else 'less'}"
    return f"With the fixes it takes {how} time, and prints the same."


def source_of_times(result: Mapping[str, Any]) -> str:
    if result["is_measured"]:
        return "The times were measured on this machine's GPU, for the whole process."
    return "The times are the model's, from the first call to the last. No real GPU ran it."
