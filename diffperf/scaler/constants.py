"""The scaler's constants, from first principles. A parameter is the log of a factor on one."""

from collections.abc import Mapping

from diffperf.support.deferred import Array

Constants = Mapping[str, Array]  # as they are set for one kernel

CONSTANTS = {
    # Factors on latencies.
    **dict.fromkeys(("l2_latency", "dram_latency", "row_change", "store_latency"), 1.0),
    **dict.fromkeys(("l1_latency", "shared_latency", "unit_latency"), 1.0),
    **dict.fromkeys(("unit_interval", "issue_gap"), 1.0),
    # Factors of a scheduler: on the time, L1's capacity, and the constants of the same names.
    **{
        f"{x}_{y}": 1.0 for x in ("lrr", "gto") for y in ("time", "l1", "merged", "blocked", "clog")
    },
    # Factors on the busy time of resources.
    **dict.fromkeys(("issue", "unit", "ldst", "writeback", "port", "mshr", "crossbar"), 1.0),
    **dict.fromkeys(("slice", "merge_limit", "bus", "activation", "in_flight"), 1.0),
    # Of the norms that join resources.
    "core_power": 5.0,
    "memory_power": 5.0,
    "crossbar_power": 1.5,  # its inputs' and its outputs' limits
    "floor_power": 10.0,  # the time and the least that a design can take
    # In an SM.
    "clog": 0.3,  # what a slow unit costs the other sub-cores
    **dict.fromkeys(("merged", "shared_writeback"), 0.8),  # their turns at L1's port, beside a miss
    **dict.fromkeys(("l1_places", "l2_places"), 0.7),  # the share of lines that misses can hold
    # At L2's merge limit: the powers with which the time there grows, and whom it delays.
    "merge_limit_power": 0.5,  # of the number of SMs
    "merge_slice_power": 0.5,  # of the slices
    "merge_miss_power": 0.5,  # of L2's misses
    "unmerged_power": 0.6,  # of the readers beyond the limit
    "new_blocking": 0.03,  # trips to DRAM for each line that the baseline did not miss
    "merge_wait": 0.8,  # its weight in a block's latency
    "merge_trip": 1.0,  # and in a trip to DRAM
    "behind_merges": 1.0,  # the trips' worth of it at which half of the hits wait too
    # In DRAM.
    "new_rows": 0.3,  # opened for each line of a new miss
    "write": 0.8,  # beside a read
    "held_by_writes": 0.5,  # how long a write-back holds a way, beside a read
    "turnaround": 0.05,  # turns of the bus for each sector written
    "backlog": 0.8,  # the share of the queues that can still hold write-backs at the end
    "backlog_power": 2.0,  # of the writes' share of all sectors
    # Trust in the tables of `sharing`, and the powers of the waves with which it fades.
    **dict.fromkeys(("sharing", "disorder", "sm_skew", "skew_disorder"), 1.0),
    "subcore_skew": 0.6,
    # The share of a cache that behaves like the miss curves' ideal one, and trust in the curves.
    **dict.fromkeys(("l1_usable", "l2_usable", "l1_curve", "l2_curve"), 1.0),
    **dict.fromkeys(("l1_cold", "l2_write_curve"), 1.0),
    **dict.fromkeys(("l1_fitting", "l2_fitting"), 0.6),  # in `Profile.fitting_doublings`
    "l1_blur": 0.5,  # in points of a curve
    "l2_blur": 1.0,
    "conflicts": 0.5,  # the ways at which half of L2's sets are crowded
    # How much more a trip's odds of a miss move than a sector's: in L1, in L2, and of a first use.
    **dict.fromkeys(("any_miss", "any_deep_miss"), 1.0),
    "cold_trips": 0.5,
    "straggler": 1.5,  # weight of the slowest block's extra latency
    # How much of the baseline's error goes to each, if it limits the baseline.
    **{f"{x}_blame": 0.5 for x in ("latency", "core", "memory", "dram_latency")},
    "luck": 0.3,  # how much of it goes away on a design that is far from the baseline
    "luck_warps": 1.0,  # the rivals in an SM with which a warp has half of that
    "luck_of_sms": 0.3,  # likewise for the time in which more SMs idled than had to
    "softening": 0.05,  # of the ratios that scale the stack
}
