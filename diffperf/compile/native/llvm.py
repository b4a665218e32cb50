"""Write a schedule as LLVM's text: one function, which takes a list of pointers."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from diffperf.compile.native.builder import Builder, literal, mangled, vector
from diffperf.compile.native.folds import fold_text
from diffperf.compile.native.function import ENTRY
from diffperf.compile.native.graph import FLOAT, INT, WIDTH, WRITES, Buffer, Node
from diffperf.compile.native.handing import Schedule
from diffperf.compile.native.memory import WIDEST, Memory
from diffperf.compile.native.scatters import Scatters
from diffperf.compile.native.stages import REMADE, Stage, can_group


def module_text(plan: Schedule, vector_lanes: int) -> tuple[str, int]:
    """Also returns the bytes of scratch space, which the function takes as its second argument."""
    code = Builder()
    memory = Memory(code, narrow=vector_lanes < WIDTH)
    writer = _Writer(plan, code, memory, vector_lanes)
    for number, stage in enumerate(plan.stages):
        writer.stage(stage, number)
        memory.release_temporaries(number)
    lines = [
        *code.declarations,
        f"define void @{ENTRY}(ptr noalias %arguments, ptr noalias align 64 %scratch) #0 {{",
        *code.prologue,
        *code.body,
        "ret void\n}",
        'attributes #0 = { nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }',
    ]
    return "\n".join(lines), memory.scratch_bytes


class _Writer:
    def __init__(self, plan: Schedule, code: Builder, memory: Memory, vector_lanes: int) -> None:
        self._plan, self._code, self._memory = plan, code, memory
        self._widths = vector_lanes, WIDTH // 2, *range(WIDEST, 0, -1)  # of a turn, best first
        self._scalars: dict[Node, str] = {}
        self._kept: dict[Node, Buffer] = {}  # rows that later stages read
        # Those of a group's own stages. All groups use the first's lanes, which stay in the cache.
        self._local: set[Node] = set()
        self._blocks: list[str] = []
        self._group: tuple[str, int] | None = None  # its first lane, and the lanes of all groups
        self._scatters = Scatters(code, memory)
        # Of the stage that is being written.
        self._names: dict[Node, str] = {}
        self._columns: dict[Hashable, list[str]] = {}
        self._width, self._first_lane = 1, "0"

    def stage(self, stage: Stage, number: int) -> None:
        if stage.lanes == 0:
            return self._marker(stage.nodes[0], number)
        code, label = self._code, f"lanes{len(self._code.body)}"
        width = next(each for each in self._widths if stage.lanes % each == 0)
        self._names = self._scalars if stage.lanes == 1 else {}
        self._columns.clear()
        first, stride = self._group if self._group and stage.lanes > 1 else ("0", width)
        if stage.lanes > stride:
            code.enter(f"{label}.before")
            code.enter(label)
            first = code.emit(f"phi i64 [{first}, %{label}.before], [%{label}.next, %{label}.last]")
        self._width, self._first_lane = width, first
        for node in self._in_order(stage):
            self._names[node] = self._operation(node)
            if node in self._plan.shared and stage.lanes > 1:
                self._kept[node] = self._memory.temporary(node, self._plan.shared[node])
                if self._group:
                    self._local.add(node)
                lane = self._kept_lane(node, first)
                self._memory.store(self._kept[node], 0, lane, self._names[node], width)
        self._scatters.finish()
        for read in stage.prefetches:
            assert read.buffer
            self._memory.prefetch(read.buffer, read.detail[0], self._operand(read.args[0]), width)
        if stage.lanes > stride:
            self._close_loop(label, first, stride, stage.lanes)

    def _close_loop(self, label: str, first: str, stride: int, lanes: int) -> None:
        code = self._code
        code.enter(f"{label}.last")
        code.body.append(f"%{label}.next = add nuw nsw i64 {first}, {stride}")
        more = code.emit(f"icmp ult i64 %{label}.next, {lanes}")
        code.body += [f"br i1 {more}, label %{label}, label %{label}.end", f"{label}.end:"]

    def _open_groups(self, mask: Node) -> None:
        """A loop around the rest of the block, over the vectors of lanes in which `mask` holds."""
        code, label, width = self._code, f"{self._blocks[-1]}.group", self._widths[0]
        code.enter(f"{label}.before")
        code.enter(label)
        first = code.emit(f"phi i64 [0, %{label}.before], [%{label}.next, %{label}.last]")
        lanes = self._memory.load(self._kept[mask], 0, first, width)
        bits = code.emit(f"bitcast {vector(mask.kind, width)} {lanes} to i{width}")
        holds = code.emit(f"icmp ne i{width} {bits}, 0")
        code.body += [f"br i1 {holds}, label %{label}.on, label %{label}.last", f"{label}.on:"]
        self._group = first, mask.lanes

    def _in_order(self, stage: Stage) -> Iterator[Node]:
        """Each operation just before its first use, which keeps few values in registers.

        Reads of several tables at one index go together, so that their cache misses overlap.
        """
        plan, due, readers = self._plan, set(stage.nodes), defaultdict(list)
        for node in stage.nodes:
            if node.op in ("gather", "column") and not plan.after[node]:
                readers[node.args].append(node)
        waiting = [node for node in stage.nodes if node.op in WRITES or node in plan.shared]
        waiting.reverse()
        while waiting:
            node = waiting[-1]
            before = [each for each in (*node.args, *plan.after.get(node, ())) if each in due]
            if node in due and before:
                waiting += reversed(before)
            elif waiting.pop() in due:
                due.remove(node)
                waiting += readers.pop(node.args, ()) if node.buffer else ()
                yield node

    def _marker(self, node: Node, number: int) -> None:
        code = self._code
        if node.op == "enter":
            self._blocks.append(f"block{len(code.body)}")
            code.enter(self._blocks[-1])
        elif node.op == "leave_unless":
            going, label = self._scalar(node.args[0]), self._blocks[-1]
            code.body += [f"br i1 {going}, label %{label}.on, label %{label}.end", f"{label}.on:"]
        elif node.op == "apart":
            if can_group(self._plan.stages[number + 1 :], node.args[0].lanes):
                self._open_groups(node.args[0])
        else:
            label = self._blocks.pop()
            if self._group:
                (first, lanes), self._group = self._group, None
                self._close_loop(f"{label}.group", first, self._widths[0], lanes)
            code.body += [f"br label %{label}{'.end' * (node.op == 'leave')}", f"{label}.end:"]

    def _kept_lane(self, node: Node, lane: str) -> str:
        if self._group is None or node not in self._local:
            return lane
        return self._code.emit(f"sub nuw nsw i64 {lane}, {self._group[0]}")

    def _scalar(self, node: Node) -> str:
        return literal(node.kind, node.detail) if node.op == "const" else self._scalars[node]

    def _operand(self, node: Node) -> str:
        """The node's value in the lanes of this turn."""
        code, width = self._code, self._width
        if node not in self._names:
            if node.op == "lane":
                first = code.splat(INT, code.emit(f"trunc i64 {self._first_lane} to i32"), width)
                steps = _lane_numbers(width) if width > 1 else "0"
                self._names[node] = code.emit(f"add {vector(INT, width)} {first}, {steps}")
            elif node.lanes == 1:
                return code.splat(node.kind, self._scalar(node), width)
            else:
                lane = self._kept_lane(node, self._first_lane)
                self._names[node] = self._memory.load(self._kept[node], 0, lane, width)
        return self._names[node]

    def _operation(self, node: Node) -> str:
        memory, width = self._memory, self._width
        if node.op == "reduce":
            return self._reduce(node)
        if node.op == "tile":
            [row] = node.args
            if self._group and row.lanes == self._group[1]:
                first = self._group[0]
            else:
                first = self._code.emit(f"urem i64 {self._first_lane}, {row.lanes}")
            return memory.load(self._kept[row], 0, self._kept_lane(row, first), width)
        args = [self._operand(arg) for arg in node.args]
        if node.buffer is None:
            kinds = [arg.kind for arg in node.args]
            return self._code.arithmetic(node.op, node.kind, kinds, args, width)
        if node.op == "scatter":
            self._scatters.add(node, width, *args)
            return ""
        self._scatters.finish(node.buffer)
        if node.op == "load":
            return memory.load(node.buffer, node.detail, self._first_lane, width)
        if node.op == "gather":
            return memory.gather(node.buffer, args[0], width)
        if node.op == "fold":
            return fold_text(self._code, memory, node, args, width)
        if node.op == "column":
            columns, column, version = node.detail
            key = node.buffer, version, *node.args
            if key not in self._columns:
                self._columns[key] = memory.columns(node.buffer, columns, args[0], width)
            return self._columns[key][column]
        memory.store(node.buffer, node.detail, self._first_lane, args[0], width)
        return ""

    def _reduce(self, node: Node) -> str:
        code, (how, lanes), [row] = self._code, node.detail, node.args
        if row.lanes == 1:
            whole = code.splat(row.kind, self._scalar(row), lanes)
        elif row.op in REMADE:
            whole = _lane_numbers(lanes)
        else:
            whole = self._memory.load(self._kept[row], 0, "0", lanes)
        args = [(FLOAT, "-0.0")] * (how == "fadd") + [(vector(row.kind, lanes), whole)]
        result = code.call(f"llvm.vector.reduce.{how}.{mangled(row.kind, lanes)}", row.kind, *args)
        if row.kind == FLOAT:
            code.body[-1] = code.body[-1].replace("call", "call nnan reassoc", 1)
        return result


def _lane_numbers(lanes: int) -> str:
    return f"<{', '.join(f'i32 {lane}' for lane in range(lanes))}>"
