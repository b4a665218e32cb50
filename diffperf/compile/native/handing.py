"""How values get from one stage to a later one. Each row that is handed on crowds the cache."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import accumulate

from diffperf.compile.native.graph import Buffer, Node
from diffperf.compile.native.stages import REMADE, Stage, are_rivals, pattern

_ACROSS_LANES = ("reduce", "tile")


@dataclass
class Schedule:
    stages: list[Stage]
    # A value that later stages need, and the last stage during which it must be kept.
    shared: dict[Node, int] = field(default_factory=dict)
    after: dict[Node, list[Node]] = field(default_factory=dict)  # accesses of its own stage


def schedule(stages: list[Stage]) -> Schedule:
    layout = _Layout(stages)
    layout.delay()
    layout.remake()
    plan, ends = Schedule(stages), _ends_of_blocks(stages)
    for number, stage in enumerate(stages):
        accesses: dict[Buffer, list[Node]] = defaultdict(list)
        for node in stage.nodes:
            if node.buffer:
                plan.after[node] = [x for x in accesses[node.buffer] if are_rivals(x, node)]
                accesses[node.buffer].append(node)
            for arg in node.args:
                if (made := layout.placed.get(arg, number)) != number:
                    # A loop that began since then reads it again in each turn.
                    plan.shared[arg] = max([number, *(z for a, z in ends[number] if a > made)])
    return plan


def _ends_of_blocks(stages: list[Stage]) -> list[list[list[int]]]:
    """For each stage, the first and the last stage of every block that it is in."""
    found, around = [], list[list[int]]()
    for number, stage in enumerate(stages):
        marker = "" if stage.lanes else stage.nodes[0].op
        if marker == "enter":
            around.append([number, number])
        found.append(around.copy())
        if marker in ("repeat", "leave"):
            around.pop()[1] = number
    return found


class _Layout:
    def __init__(self, stages: list[Stage]) -> None:
        self._stages = stages
        self.placed = {node: number for number, each in enumerate(stages) for node in each.nodes}
        self._run = list(accumulate(stage.lanes == 0 for stage in stages))  # with no marker in it
        self._users: dict[Node, list[Node]] = defaultdict(list)
        self._indices = {x.args[0] for stage in stages for x in stage.indices.values()}
        self._order = {node: place for place, node in enumerate(self.placed)}
        for node in self.placed:
            for arg in node.args:
                self._users[arg].append(node)

    def delay(self) -> None:
        """Move arithmetic to the stage that first needs it, if fewer rows are then handed on."""
        for number, stage in reversed(list(enumerate(self._stages))):
            for node in reversed(stage.nodes.copy()):
                if stage.lanes < 2 or not self._is_arithmetic(node):
                    continue
                later = min(self.placed[user] for user in self._users[node])
                if self._is_ahead(node, later) and self._rows_needed(node, number, later) < 1:
                    stage.nodes.remove(node)
                    self._stages[later].nodes.insert(0, node)
                    self.placed[node] = later

    def remake(self) -> None:
        """Let a stage read a row where it lies, and compare with a constant, for itself."""
        for number, stage in enumerate(self._stages):
            own: dict[Node, Node] = {}
            for node in stage.nodes:
                if node.op not in _ACROSS_LANES:
                    for arg in node.args:
                        if arg not in own and (new := self._again(arg, number)):
                            own[arg] = new
                    node.args = tuple(own.get(arg, arg) for arg in node.args)
            stage.nodes[:0] = own.values()
            self.placed |= dict.fromkeys(own.values(), number)

    def _is_arithmetic(self, node: Node) -> bool:
        return not node.buffer and node.op not in _ACROSS_LANES and node not in self._indices

    def _is_ahead(self, node: Node, later: int) -> bool:
        own = self.placed.get(node, later)
        is_alike = self._stages[later].lanes == node.lanes > 1
        return own < later and is_alike and self._run[own] == self._run[later]

    def _rows_needed(self, node: Node, own: int, later: int, depth: int = 8) -> float:
        """Further ones to hand on, were it computed later. Users share the cost of an argument."""
        rows = 0.0
        for arg in node.args:
            users = self._users[arg]
            if self.placed.get(arg) != own or any(self.placed[each] > own for each in users):
                continue
            if not self._again(arg, later):
                follows = len(users) == 1 and depth and self._is_arithmetic(arg)
                needed = self._rows_needed(arg, own, later, depth - 1) if follows else 1
                rows += min(needed, 1) / len(users)
        return rows

    def _again(self, node: Node, later: int) -> Node | None:
        """A cheap operation that gives the same value at the start of a later stage."""
        if not self._is_ahead(node, later):
            return None
        if node.op == "icmp eq" and node.args[1].op in REMADE:
            return replace(node) if len(self._users[node.args[0]]) > 2 else None
        stores = (x for x in self._users[node] if x.op == "store" and self.placed[x] < later)
        for access in [node] if node.op == "load" else stores:
            if self._lasts(access, later):
                return Node("load", node.kind, node.lanes, (), access.buffer, access.detail)
        return None

    def _lasts(self, access: Node, later: int) -> bool:
        assert access.buffer
        return not any(
            self._order[each] > self._order[access]
            and self.placed[each] < later + (pattern(each) != pattern(access))
            and are_rivals(each, access)
            for each in access.buffer.writes
            if each in self._order
        )
