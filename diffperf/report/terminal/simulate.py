"""A simulation's summary for a terminal."""

import math

from rich.table import Table

from diffperf.report.terminal.plain import (
    joules,
    plain_console,
    plain_table,
    print_gpu,
    printable,
    shortened,
)
from diffperf.report.terminal.terms import explained, print_limit
from diffperf.results.limit import longest_launch
from diffperf.results.simulation import Account, Result, distinct_launches
from diffperf.results.stack import PARTS
from diffperf.results.tree import Node

_ROWS, _INSTRUCTIONS = 5, 3
_NOTABLE_SHARE = 0.1


def print_result(result: Result) -> None:
    console = plain_console()
    count = len(result.kernels)
    about = "a rough guess of " if result.rough else "about " * result.extrapolated
    console.print(
        f"{printable(result.name)}: {about}{result.cycles:,.0f} cycles"
        f" ({result.time_us:,.1f} us),"
        f" {result.warp_instructions:,} warp instructions, {count} kernel{'s' * (count != 1)}",
        soft_wrap=True,
    )
    print_gpu(result.gpu_label)
    print_limit(longest_launch(list(map(vars, result.kernels))))
    samples = [each for *_, each in distinct_launches(result.kernels) if each.sampled_blocks]
    for kernel in sorted(samples, key=lambda each: (not each.sample_doubts, -each.cycles))[:_ROWS]:
        blocks = math.prod(kernel.grid)
        sample = f"{kernel.sampled_blocks:,} of {blocks:,} blocks"
        sample = "shortened loops" if kernel.sampled_blocks == blocks else sample
        doubts = f", but {'; '.join(kernel.sample_doubts)}" * bool(kernel.sample_doubts)
        error = f"; expect {kernel.sample_error:.1%} of error" if kernel.sample_error else ""
        line = f"{shortened(kernel.name)} is extrapolated from {sample}{doubts}{error}."
        console.print(line, soft_wrap=True)
    if len(samples) > _ROWS:
        launches = sum(bool(each.sampled_blocks) for each in result.kernels)
        console.print(f"In all, {launches:,} launches are extrapolated.")
    console.print(_stack_table(result))
    console.print(explained(result.tree))
    rates = result.traffic.hit_rates
    labels = {"l1": "L1", "l2": "L2", "dram_row": "DRAM rows"}
    if hits := [f"{labels[key]} {rate:.0%}" for key, rate in rates.items() if rate is not None]:
        kib = (result.traffic.dram_reads + result.traffic.dram_writes) / 32
        console.print(f"Hits: {', '.join(hits)}. DRAM traffic: {kib:,.0f} KiB.")
    console.print(
        f"Energy: roughly {joules(result.energy_joules)}, at {result.power_watts:,.0f} W."
    )
    console.print(_kernel_table(result))
    has_lines = any(kernel.lines for kernel in result.kernels)
    console.print(_line_table(result) if has_lines else _instruction_table(result))


def _stack_table(account: Account) -> Table:
    nodes = {
        node.name: node for node in (*account.tree.children, *account.tree["stalled"].children)
    }
    rows = [
        (
            part,
            f"{nodes[part].cycles:,.0f}",
            f"{nodes[part].cycles / account.cycles:.1%}",
            f"{getattr(account.gsi.stack, part) / account.cycles:.1%}",
            _largest_children(nodes[part]),
        )
        for part in PARTS
        if part in nodes
    ]
    return plain_table(("", "cycles>", "GCStack>", "GSI>", "mostly"), rows)


def _largest_children(node: Node) -> str:
    children = sorted(node.children, key=lambda child: -child.cycles)[:2]
    notable = [child for child in children if child.cycles > _NOTABLE_SHARE * node.cycles]
    return ", ".join(f"{child.name} {child.cycles / node.cycles:.0%}" for child in notable)


def _kernel_table(result: Result) -> Table:
    longest = sorted(distinct_launches(result.kernels), key=lambda x: -x[1] * x[2].cycles)[:_ROWS]
    rows = [
        (
            str(number),
            shortened(kernel.name) + f", {count:,} times" * (count > 1),
            f"{count * kernel.cycles:,.0f}",
            f"{kernel.occupancy.warps_per_sm} warps",
            kernel.occupancy.limited_by,
        )
        for number, count, kernel in longest
    ]
    return plain_table(("#>", "longest kernels", "cycles>", "occupancy>", "capped by"), rows)


def _main_cause(cycles: dict[str, float]) -> str:
    return max(cycles, key=cycles.__getitem__) if any(cycles.values()) else ""


def _instruction_table(result: Result) -> Table:
    awaited = [
        (count * sum(instruction.awaited_cycles.values()), number, instruction)
        for number, count, kernel in distinct_launches(result.kernels)
        for instruction in kernel.instructions
    ]
    rows = [
        (
            str(number),
            f"{instruction.pc:04x} {shortened(instruction.opcode)}",
            f"{cycles:,.0f}",
            _main_cause(instruction.awaited_cycles),
        )
        for cycles, number, instruction in sorted(awaited, key=lambda each: -each[0])[
            :_INSTRUCTIONS
        ]
        if cycles
    ]
    return plain_table(("#>", "instructions most waited for", "cycles>", "as"), rows)


def _line_table(result: Result) -> Table:
    launches = distinct_launches(result.kernels)
    lines = [(number, count, line) for number, count, kernel in launches for line in kernel.lines]
    rows = [
        (
            str(number),
            str(line.line),
            f"{count * line.issue_cycles:,.0f}",
            f"{count * line.stall_cycles:,.0f}",
            _main_cause(line.waiting_cycles),
            f"{count * sum(line.awaited_cycles.values()):,.0f}",
        )
        for number, count, line in sorted(lines, key=lambda x: -x[1] * x[2].stall_cycles)[:_ROWS]
    ]
    return plain_table(
        ("#>", "source line>", "issuing>", "stalled>", "mostly", "waited for>"), rows
    )
