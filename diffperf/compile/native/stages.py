"""Group a graph's operations into as few loops over the lanes as their dependences allow."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from diffperf.compile.native.graph import MARKERS, WIDTH, WRITES, Buffer, Graph, Node

# These are cheaper to make again than to keep.
REMADE = ("const", "lane")
_ROW_READS = ("column", "fold")
# Elements of a table whose rows are read a stage after their indices are known, and prefetched.
_LARGE_TABLE, _PREFETCHED_TABLE = 1 << 12, 1 << 15


@dataclass
class Stage:
    """A loop over lanes, a run of scalar operations, or one of MARKERS with no lanes."""

    lanes: int
    nodes: list[Node] = field(default_factory=list)
    indices: dict[Hashable, Node] = field(default_factory=dict)  # for these reads of later stages

    @property
    def prefetches(self) -> list[Node]:
        return [x for x in self.indices.values() if x.buffer and x.buffer.size >= _PREFETCHED_TABLE]


def stages_of(graph: Graph, results: Iterable[Buffer]) -> list[Stage]:
    """Each has its operations in the order of the program."""
    live, stages, placed, floor = _live(graph, results), [Stage(1)], dict[Node, int](), 0
    accesses: dict[Buffer | None, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node not in live or node.op in REMADE:
            continue
        if node.op in MARKERS:
            stages += [Stage(0), Stage(1)]
            number, floor = len(stages) - 2, len(stages) - 1
            accesses.clear()
        else:
            rivals = (each for each in accesses[node.buffer] if are_rivals(each, node))
            first = max(
                floor,
                *(placed[arg] for arg in node.args if arg.op not in REMADE),
                *(placed[each] + (pattern(each) != pattern(node)) for each in rivals),
                0,
            )
            if _is_distant(node) and (indexed := placed[node.args[0]]) >= floor:
                stages[indexed].indices[node.args[0], node.buffer] = node
                first = max(first, indexed + 1)
            number = _stage_from(stages, first, node)
        placed[node] = number
        stages[number].nodes.append(node)
        if node.buffer:
            accesses[node.buffer].append(node)
    return stages


def are_rivals(first: Node, second: Node) -> bool:
    """Whether two accesses of a buffer must keep their order."""
    if first.op not in WRITES and second.op not in WRITES:
        return False
    is_indexed = {first.op, second.op} - {"load", "store"}
    return bool(is_indexed) or -first.lanes < first.detail - second.detail < second.lanes


def can_group(following: list[Stage], lanes: int) -> bool:
    """Whether the stages up to the end of their block can run a vector of `lanes` at a time."""
    stages = list(takewhile(lambda stage: stage.lanes, following))
    if lanes % WIDTH or following[len(stages)].nodes[0].op != "leave":
        return False
    nodes = [node for stage in stages for node in stage.nodes]
    # A table that is indexed may have its lanes anywhere.
    indexed = {node.buffer for node in nodes if node.op in ("gather", "scatter", *_ROW_READS)}

    def is_own(node: Node) -> bool:
        if node.lanes == 1:
            return node.op not in ("reduce", *WRITES)
        if node.op in ("load", "store") and node.detail % lanes:
            return False
        is_copy = node.op == "store" and node.buffer in indexed
        return not (
            is_copy or node.lanes % lanes or (node.op == "tile" and node.args[0].lanes % lanes)
        )

    return all(map(is_own, nodes))


def _live(graph: Graph, results: Iterable[Buffer]) -> set[Node]:
    """The operations on which a result, or the end of a loop, depends."""
    needed = set(results)
    waiting = [node for node in graph.nodes if node.op in MARKERS]
    waiting += [write for buffer in needed for write in buffer.writes]
    live = set()
    while waiting:
        node = waiting.pop()
        if node not in live:
            live.add(node)
            waiting += node.args
            if node.buffer and node.buffer not in needed:
                needed.add(node.buffer)
                waiting += node.buffer.writes
    return live


def _is_distant(node: Node) -> bool:
    """Whether a read is likely to miss the CPU's first cache, and is worth a stage's wait."""
    if node.op not in _ROW_READS or node.buffer is None:
        return False
    return node.buffer.size >= _LARGE_TABLE and node.args[0].op not in REMADE


def _stage_from(stages: list[Stage], first: int, node: Node) -> int:
    """Scalars go early, so as not to split a loop. So that no row is kept long, one is computed
    late and stored early."""
    lanes = node.lanes
    fitting = [number for number in range(first, len(stages)) if stages[number].lanes == lanes]
    if not fitting:
        stages.append(Stage(lanes))
        return len(stages) - 1
    return fitting[0] if lanes == 1 or node.op == "store" else fitting[-1]


def pattern(node: Node) -> Hashable:
    """Accesses of one pattern can share a loop: no lane touches what another does."""
    assert node.buffer
    if node.op in ("load", "store"):
        return node.lanes, node.detail % node.lanes
    index = node.args[0]
    if node.op in _ROW_READS or len(node.args) > 3:  # the index counts rows
        return node
    if _modulo(index, node.lanes) == (1, 0):
        return node.lanes, 0
    return node.detail or node


def _modulo(index: Node, lanes: int) -> tuple[int, int] | None:
    """(a, b) such that an index is `a * lane + b`, plus some multiple of `lanes`."""
    if index.op in REMADE:
        return (1, 0) if index.op == "lane" else (0, index.detail % lanes)
    if index.op not in ("add", "mul"):
        return None
    first, second = (_modulo(arg, lanes) for arg in index.args)
    if index.op == "mul" and (0, 0) in (first, second):
        return 0, 0
    if first is None or second is None:
        return None
    if index.op == "add":
        return (first[0] + second[0]) % lanes, (first[1] + second[1]) % lanes
    if first[0] and second[0]:
        return None
    return (first[0] * second[1] + second[0] * first[1]) % lanes, first[1] * second[1] % lanes
