"""The CPU compiler, against XLA on the same functions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from diffperf.compile.executables import Native, SlowCodeWarning
from diffperf.compile.native import LANES_APART
from diffperf.compile.native.compiling import compile_program
from diffperf.compile.native.function import Function
from diffperf.compile.native.lowering import lower
from diffperf.compile.native.stages import stages_of
from diffperf.engine.arrays import over, put, take

RANDOM = np.random.default_rng(0)
EDGES = [0, 1, -1, 2, 31, 32, 33, -32, 2**31 - 1, -(2**31) + 1]


@pytest.fixture(autouse=True, params=[8, 16])
def _vector_lanes(request, monkeypatch):
    """Any CPU can run the code that is meant for either."""
    monkeypatch.setattr("diffperf.compile.native.compiling.vector_lanes", lambda: request.param)


def numbers(*shape, below=100):
    return RANDOM.integers(0, below, shape, dtype=np.int32)


def times(*shape):
    return numbers(*shape, below=4000).astype(np.float32) / 8 - 250


def agrees(function, *inputs):
    """Whether every input is kept, and whether every one may be overwritten."""
    expected, program = (
        jax.tree.leaves(jax.jit(function)(*inputs)),
        jax.make_jaxpr(function)(*inputs),
    )
    for donated in (False, True):
        given = [each.copy() for each in inputs]
        results = Function(compile_program(program, [donated] * len(inputs)))(given)
        for result, value in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, value, strict=True)
        assert donated or all(map(np.array_equal, given, inputs))


def test_integer_arithmetic_at_its_edges():
    def function(a, b):
        bits = a << b, a >> b, a & ~b, a ^ b
        return *bits, a + b, a * b, a // b, a % b, a // 4, -a, abs(a), jnp.sign(a), a < b

    agrees(function, *(each.ravel().astype(np.int32) for each in np.meshgrid(EDGES, EDGES)))


def test_float_arithmetic_and_conversions():
    def function(a, b):
        whole = a.astype(jnp.int32), (a * 1e30).astype(jnp.int32) >> 8, jnp.round(a), jnp.floor(a)
        return *whole, a - b, a / 4, jnp.maximum(a, b), jnp.where(a > b, a, -b), (a > 0) * b

    agrees(function, times(48), times(48))


@pytest.mark.parametrize("shape", [(5,), (3, 20), (4, 48), (12, 4, 48), (2048, 4), (9, 4, 20)])
def test_reductions_and_broadcasts_along_every_axis(shape):
    def function(a, b):
        both = a * 3 - b
        return [
            [both.min(axis), (both > 99).any(axis), both - both.sum(axis, keepdims=True)]
            for axis in (range(len(shape)) if shape[0] < 100 else [1])
        ] + [both.max(), both[1:], both.T, both.reshape(-1), jnp.stack([a, both], axis=-1)]

    agrees(function, numbers(*shape), numbers(*shape))


def test_lanes_of_two_axes_meet_those_of_one():
    def function(rows, by_sm, by_subcore):
        first = over(jnp.minimum, rows + by_sm)
        earlier = (first[:, None] < first + by_subcore[:, None]).sum(axis=0, dtype=jnp.int32)
        return jnp.where(rows < over(jnp.maximum, first), earlier, rows), first.swapaxes(0, 1)

    agrees(function, numbers(12, 4, 32), numbers(32), numbers(4))


@pytest.mark.parametrize("lanes", [(5,), (8,), (48,), (4, 16)])
@pytest.mark.parametrize("columns", [(), (2,), (3,), (4,), (32,)])
def test_gathers_and_scatters_of_rows(lanes, columns):
    def function(table, rows, where):
        old = take(table, rows * 1)
        changed = put(table, rows, old + 1, where)
        return old, changed, take(changed, 1099 - rows), table

    rows = RANDOM.permutation(1100)[: np.prod(lanes)].reshape(lanes).astype(np.int32)
    agrees(function, times(1100, *columns), rows, numbers(*lanes) < 50)


@pytest.mark.parametrize("lanes", [8, 48])
@pytest.mark.parametrize("ways", [16, 32, 64])
def test_a_search_of_each_lanes_row_needs_no_transposition(lanes, ways):
    def function(table, rows, wanted, flags):
        own, way, wanted, flags = take(table, rows * 1), jnp.arange(ways), wanted + 1, ~flags
        found = jnp.where(own == wanted[:, None], way, -1).max(axis=1)
        rank = jnp.where(flags[:, None] & (way < wanted[:, None]), own * 64 + way, wanted[0])
        return found, rank.min(axis=1), (own < wanted[:, None]).sum(axis=1, dtype=jnp.int32)

    inputs = numbers(300, ways, below=40), numbers(lanes, below=300), numbers(lanes, below=40)
    agrees(function, *inputs, flags := numbers(lanes) < 70)
    graph, results, _ = lower(jax.make_jaxpr(function)(*inputs, flags), [False] * 4)
    ops = [node.op for stage in stages_of(graph, results) for node in stage.nodes]
    assert (ops.count("fold"), ops.count("column")) == (3, 0)


def test_searches_that_are_no_function_of_one_row_as_it_stands():
    def function(table, other, rows):
        own = take(table, rows * 1)
        changed = put(table, rows, own + 1, rows > 9)
        halves = jnp.concatenate([own[:, :16], take(table, 299 - rows)[:, 16:]], axis=1)
        searched = own, own - take(other, rows * 1), own[:, 8:24], halves, take(changed, rows * 1)
        return [each.max(axis=1) for each in searched], changed

    rows = RANDOM.permutation(300)[:32].astype(np.int32)
    agrees(function, numbers(300, 32, below=9999), numbers(300, 32), rows)


def test_lanes_that_collide_are_combined():
    def function(table, rows, values):
        return table.at[rows].add(values), table.at[rows].min(values)

    agrees(function, numbers(6), numbers(48, below=8), numbers(48))


def test_nested_loops_update_their_own_copy():
    def function(table, trips):
        def inner(carry):
            count, a, b, table = carry
            return count + 1, b, a + b, put(table, a % 5 * 16 + jnp.arange(16), b, a > 3)

        def outer(carry):
            start = 0, carry[1], carry[1] + 1, carry[2]
            _, a, _, changed = jax.lax.while_loop(lambda each: each[0] < carry[0], inner, start)
            return carry[0] + 1, a + take(carry[2], a % 5000), changed

        return jax.lax.while_loop(
            lambda each: each[0] < trips, outer, (0, table[:16], table)
        ), table

    for trips in (0, 4):
        agrees(function, numbers(5000), np.array(trips, np.int32))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_reads_and_writes_a_row_in_each_turn(reverse):
    def function(table, rows, flags):
        def turn(table, given):
            row, flag = given
            table = put(table, row % 5 * 16 + jnp.arange(16), row, row > 30)
            return table, (table.sum(), table[:48].reshape(3, 16), flag & (row[0] > 50), row)

        return jax.lax.scan(turn, table, (rows, flags), reverse=reverse), table

    agrees(function, numbers(5000), numbers(7, 16), numbers(7) < 50)


@pytest.mark.parametrize("which", [0, 1, 2])
def test_branches_change_only_their_own_results(which):
    def function(which, table, a, b):
        branches = [
            lambda table, a, b: (table, b, a, a),
            lambda table, a, b: (put(table, jnp.arange(16), a, b > 50), a, b, a + b),
            lambda table, a, b: (table + 1, a * 2, take(table, b), jnp.zeros_like(a)),
        ]
        return jax.lax.switch(which, branches, table, a, b), table, a

    agrees(function, np.array(which, np.int32), numbers(5000), numbers(16), numbers(16))


POLICY_IDIOMS = {
    "extremes": lambda x, i, some: (x.argmin(), x.argmax(), (x > 5).argmax(), (x / 2).argmin()),
    "reads": lambda x, i, some: (
        x[i],
        x[some],
        jnp.take(x, some * 2),
        x.reshape(3, 4)[i % 3, -i % 4],
    ),
    "rows": lambda x, i, some: (x.reshape(4, 3)[i % 4], x.reshape(4, 3).at[i % 4].set(some)),
    "writes": lambda x, i, some: (x.at[i].set(1), x.at[some].add(some), x.at[2 * i].max(5)),
    "orders": lambda x, i, some: (
        jnp.sort(x),
        jnp.argsort(x),
        x[::-1],
        jnp.roll(x, 1),
        jnp.roll(x, i),
    ),
    "sums": lambda x, i, some: (x.cumsum(), jax.lax.cummax(x, reverse=True), x @ x, (x > i).sum()),
    "powers": lambda x, i, some: (x**3, jnp.square(x), jnp.sqrt(x * x * 1.0), jnp.isfinite(1 / x)),
    "choices": lambda x, i, some: jax.lax.switch(i, [jnp.negative, jnp.abs, jnp.zeros_like], x),
}


@pytest.mark.parametrize("lanes", [0, -1])
@pytest.mark.parametrize("idiom", POLICY_IDIOMS)
def test_what_policies_do_with_short_arrays(idiom, lanes):
    given = numbers(32, 12, below=9), numbers(32, below=12), numbers(32, 3, below=12)
    given = [each.T.copy() if lanes else each for each in given]
    agrees(jax.vmap(POLICY_IDIOMS[idiom], lanes, lanes), *given)


def test_what_cannot_be_compiled_is_left_to_xla_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("DIFFPERF_CACHE", str(tmp_path))
    for _ in range(2):  # the second time from the cache
        with pytest.warns(SlowCodeWarning, match="the primitive cos"):
            result = Native("cosine", jnp.cos, "compile")(np.zeros(2, np.float32))
        assert result.tolist() == [1, 1]


def test_so_is_what_the_compiler_fails_on(tmp_path, monkeypatch):
    monkeypatch.setenv("DIFFPERF_CACHE", str(tmp_path))
    monkeypatch.setattr("diffperf.compile.native.compiling.module_text", lambda *_: ("no IR", 0))
    with pytest.warns(SlowCodeWarning, match="RuntimeError"):
        assert Native("negation", jnp.negative, "compile")(np.ones(1, np.int32)).tolist() == [-1]


@pytest.mark.parametrize("lanes", [[], [0], [17, 47], range(48)])
@pytest.mark.parametrize("keeps_promise", [True, False])
def test_a_branch_that_skips_idle_vectors(lanes, keeps_promise):
    def function(rows, table, due):
        def step(state):
            rows, table = state
            first = over(jnp.minimum, rows[0]) if keeps_promise else rows.min()
            own = jnp.arange(48) * 3 + (first & 1)
            return jnp.where(due, rows + first, rows), put(table, own, take(table, own) + 1, due)

        with jax.named_scope(LANES_APART):
            return jax.lax.cond(due.any(), step, lambda state: state, (rows, table))

    agrees(function, numbers(6, 4, 48), numbers(144), np.isin(np.arange(48), lanes))


def test_an_idle_vector_is_not_computed():
    def function(row, due):
        with jax.named_scope(LANES_APART):
            return jax.lax.cond(due.any(), lambda row: row + 1, lambda row: row, row)

    inputs = np.zeros(48, np.int32), np.arange(48) == 20
    [row] = Function(compile_program(jax.make_jaxpr(function)(*inputs), [False] * 2))(inputs)
    assert row[16:24].all() and not row[:16].any() and not row[32:].any()


def test_scatters_of_one_mask_keep_their_order_and_drop_what_is_out_of_range():
    def function(flat, wide, first, second, where):
        flat = put(put(flat, first, first, where), second, -second, where)
        wide = put(wide, first, jnp.stack([first + x for x in range(8)], axis=-1), where)
        return flat, wide, take(flat, jnp.clip(first, 0, 39))

    first, second = (RANDOM.permutation(48).astype(np.int32) - 4 for _ in range(2))
    agrees(function, numbers(40), numbers(40, 8), first, second, numbers(48) < 70)
