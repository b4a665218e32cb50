"""A summary's plain words: what bounds a kernel, and what its main terms mean."""

from dataclasses import asdict

from diffperf.report.terminal.plain import plain_console, printable
from diffperf.results.limit import Launch, cycles_by_name, limit_of, reached
from diffperf.results.meanings import MEANINGS
from diffperf.results.tree import Node

_MOST_PARTS = 2
_NOTABLE_SHARE = 0.1


def print_limit(launch: Launch) -> None:
    sentence = limit_of(launch, cycles_by_name(asdict(launch["tree"])))
    plain_console().print(printable(f"{sentence} {reached(launch['rates'])}".rstrip()))


def explained(tree: Node) -> str:
    """Its largest losses, each with its main cause."""
    parts = sorted((*tree["stalled"].children, tree["idle"]), key=lambda each: -each.cycles)
    sentences = []
    for part in parts[:_MOST_PARTS]:
        if part.cycles > _NOTABLE_SHARE * tree.cycles:
            cause = max(part.children, key=lambda each: each.cycles, default=part).name
            is_known = cause != part.name and cause in MEANINGS
            why = f" ({cause}: {MEANINGS[cause]})" if is_known else ""
            sentences.append(f"{part.name}: {MEANINGS[part.name]}{why}.")
    return " ".join([f"base: {MEANINGS['base']}.", *sentences])
