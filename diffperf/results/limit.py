"""What bounds a kernel, and what would lift that, in plain words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from diffperf.support.names import short_name

Launch = Mapping[str, Any]  # by the keys of a kernel in `result.json`

BOUND_SHARE = 0.6  # of a peak. Below it, Nsight Compute too looks to latency
_FEWER = "Run fewer of them, or cheaper ones"
_RESOURCES = {
    "dram": ("DRAM's bandwidth", "Move fewer bytes: reuse data, fuse kernels or use smaller types"),
    "link": ("the link to the host", "Keep the data on the GPU, or overlap copies with kernels"),
    "l2": ("L2's bandwidth", "Reuse data within a block, or coalesce its accesses"),
    "l1": ("L1's bandwidth", "Coalesce the accesses, or keep reused values in registers"),
    "shared": ("shared memory's bandwidth", "Reuse values in registers; avoid bank conflicts"),
    "issue": ("the rate of instructions", "Run fewer: unroll loops, and simplify addresses"),
    "int": ("integer instructions", _FEWER),
    "fp16": ("FP16 instructions", "Run fewer, or move matrix products to the tensor units"),
    "fp32": ("FP32 instructions", "Run fewer, or move matrix products to the tensor units"),
    "fp64": ("FP64 instructions", "Use FP32 wherever it is exact enough, in constants too"),
    "sfu": ("special functions and conversions", _FEWER),
    "launch": ("the rate at which blocks start", "Give each block more work"),
    "compute": ("a unit of the SM", "Collect the pipes' counters to see which"),
    "memory": ("a part of the memory system", "Coalesce the accesses, and reuse data"),
    "tensor": ("the tensor units", "Only a narrower type or less work is faster"),
}
_MORE_WORK = "Give each SM more warps, or each thread more independent work"
# For a kernel far below every peak, by the largest part of its stack.
_WAITS = {
    "idle_sms": ("since most SMs have no block", "Launch more blocks, or even out their work"),
    "mem_data": (
        "since its warps wait for memory",
        "Keep more loads in flight, in each thread or by more warps",
    ),
    "mem_struct": (
        "since its accesses queue in the memory system",
        "Coalesce them, and spread them over more addresses",
    ),
    "sync": (
        "since its warps wait at barriers, fences or atomics",
        "Use fewer, or even out the work between them",
    ),
    "com_data": ("since its warps wait for their own results", _MORE_WORK),
    "com_struct": (
        "since its warps queue for one unit at a time",
        "Mix the kinds of instruction more evenly",
    ),
    "control": (
        "since its warps wait at branches and for instructions",
        "Unroll loops, and branch less",
    ),
    "unexplained": ("and the counters do not show why", _MORE_WORK),
}


def bound_by(utilisation: Mapping[str, float], launch_share: float) -> str:
    if launch_share >= 0.5:
        return "launch"
    shares = dict(utilisation)
    # Both go through one unit, whose load is laid on the one that makes more of it.
    if "shared" in shares:
        shares[max("l1", "shared", key=shares.__getitem__)] = min(
            shares["l1"] + shares["shared"], 1
        )
    busiest = max(shares, key=shares.__getitem__)
    return busiest if shares[busiest] >= BOUND_SHARE * (1 - launch_share) else "latency"


def longest_launch(launches: Sequence[Launch]) -> Launch:
    """Of the kernel that takes most time in all."""
    totals: Counter[str] = Counter()
    for each in launches:
        totals[each["name"]] += each["cycles"]
    [(name, _)] = totals.most_common(1)
    return max((each for each in launches if each["name"] == name), key=lambda x: x["cycles"])


def limit_of(launch: Launch, cycles: Mapping[str, float]) -> str:
    """`cycles` are by the name of each node of its tree, with the whole as `all`."""
    name, bound, shares = short_name(launch["name"], 36), launch["bound_by"], launch["utilisation"]
    delay = float(cycles.get("launch", 0) / cycles["all"])
    if bound == "launch" and delay >= 0.5:
        sentence = (
            f"is bound by its launch, which takes {delay:.0%} of its time. Give it more work, or"
            " fuse it with other kernels."
        )
    elif bound != "latency":
        what, lift = _RESOURCES.get(bound, (f"{bound} instructions", _FEWER))
        beside = f", with {delay:.0%} of its time spent on the launch" * (delay >= 0.1)
        sentence = f"is bound by {what}, at {shares[bound]:.0%} of the peak{beside}. {lift}."
    else:
        why, lift = _WAITS[_longest_wait(cycles, delay)]
        sentence = (
            f"is bound by latency: no resource is over {max(0.01, *shares.values()):.0%} of its"
            f" peak, {why}. {lift}."
        )
    return f"{name} {sentence}"


def _longest_wait(cycles: Mapping[str, float], delay: float) -> str:
    # A warp slot that is empty hides no wait, so only idle SMs count as a cause of their own.
    if cycles.get("idle_sms", 0) > (1 - delay) * cycles["all"] / 2:
        return "idle_sms"
    waits = {part: cycles.get(part, 0) for part in _WAITS if part != "idle_sms"}
    return max(waits, key=waits.__getitem__) if any(waits.values()) else "unexplained"


def cycles_by_name(tree: Mapping[str, Any]) -> dict[str, float]:
    """For `limit_of`, from a tree as `result.json` has it."""
    below = (item for each in tree["children"] for item in cycles_by_name(each).items())
    return {**dict(below), tree["name"]: tree["cycles"], "all": tree["cycles"]}


def reached(rates: Mapping[str, float]) -> str:
    forms = {"gflop_per_s": "{:,.0f} GFLOP/s", "dram_gb_per_s": "{:,.0f} GB/s of DRAM"}
    known = [form.format(rates[key]) for key, form in forms.items() if rates.get(key, 0) >= 1]
    return f"It reaches {', and '.join(known)}." * bool(known)
