"""Random kernels against a plain, lane-by-lane reading of the rules."""

from collections import Counter
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st
from trace_samples import BASE, column, contents, grouped, raw, requests, write

from diffperf.trace.files.reader import read_kernel
from diffperf.trace.kernel import FIRST_LOCAL_LINE, LOCAL_WORDS, NO_REGISTER

WIDTHS = {
    "LDG.E": 4,
    "LDG.E.STRONG.GPU": 4,
    "STG.E.U8": 1,
    "STG.E": 4,
    "STG.E.128": 16,
    "STL.64": 8,
    "RED.E.ADD": 4,
    "LDS.64": 8,
    "LDGSTS.E.128": 16,
}


@st.composite
def instructions(draw):
    """A line, its opcode, its sources and its lanes' addresses."""
    opcode = draw(st.sampled_from([*WIDTHS, "FFMA", "LDGDEPBAR", "DEPBAR.LE"]))
    mask = draw(st.sampled_from([0, 1, 0xFF00, 2**32 - 1]) | st.integers(0, 2**32 - 1))
    sources = draw(st.lists(st.integers(0, 255), max_size=5 * ("DEPBAR" not in opcode)))
    fields = [f"{draw(st.integers(0, 3)) * 16:04x} {mask:08x} 0 {opcode}", len(sources)]
    fields += [f"R{register}" for register in sources]
    width, lanes, addresses = WIDTHS.get(opcode, 0), mask.bit_count(), []
    fields.append(width)
    if width:
        origin, mode = draw(st.sampled_from([0, BASE, 2**63])), draw(st.integers(0, 2))
        if mode == 1 or not lanes:
            stride = draw(st.sampled_from([-8, -1, 0, 1, 2, 9, 32])) * width
            base = origin + draw(st.integers(0, 40)) * width - min(stride, 0) * max(lanes - 1, 0)
            addresses = [base + lane * stride for lane in range(lanes)]
            fields += [1, hex(base), stride]
        else:
            chance, spread = draw(st.randoms(use_true_random=True)), draw(st.sampled_from([9, 300]))
            addresses = [origin + chance.randrange(spread) * width for _ in range(lanes)]
            deltas = [after - before for before, after in pairwise(addresses)]
            fields += [2, hex(addresses[0]), *deltas] if mode else [0, *map(hex, addresses)]
    fields += draw(st.lists(st.integers(-1, 2), max_size=2))
    is_placed = len(set(addresses[:2])) > 1 and addresses[0] >= BASE  # in device memory already
    if opcode == "STL.64" and not is_placed:  # word w of a thread is its place in line w
        own = zip((lane for lane in range(32) if mask >> lane & 1), addresses, strict=True)
        words = [(lane, (at // 4 + more) % LOCAL_WORDS) for lane, at in own for more in (0, 1)]
        addresses = [(FIRST_LOCAL_LINE + word) * 128 + 4 * lane for lane, word in words]
    return " ".join(map(str, fields)), opcode, sources, addresses


def expected_cost(opcode, addresses):
    if opcode not in WIDTHS:
        return 0, []
    if opcode.startswith("LDS"):
        banks = Counter(word % 32 for word in {address // 4 for address in addresses})
        return max(banks.values(), default=1), []
    is_interleaved = any(address >= FIRST_LOCAL_LINE * 128 for address in addresses)
    width = 4 if is_interleaved else WIDTHS[opcode] * opcode.startswith("ST")
    rows, passes, busy = {}, 1, set()
    for sector in sorted({address // 32 for address in addresses if address}, reverse=True):
        inside = [address for address in addresses if address and address // 32 == sector]
        line, bank = divmod(sector, 4)
        row = rows.setdefault(line, [line, 0, 0, 0])
        row[1] |= 1 << bank
        row[2] |= sum({1 << (at + byte) % 128 // 4 for at in inside for byte in range(width)})
        row[3] += max(Counter(inside).values()) if opcode.startswith("RED") else 1
        if bank in busy:
            passes, busy = passes + 1, set()
        busy.add(bank)
    if opcode.startswith("RED") or "STRONG" in opcode:
        passes = max(sum(row[3] for row in rows.values()), 1)
    return passes, [tuple(row) for row in rows.values()]


@st.composite
def kernels(draw):
    """Four blocks of two warps. Lines come from a small pool, so that they repeat."""
    line = st.sampled_from(draw(st.lists(instructions(), min_size=1, max_size=8)))
    return {
        (x, y, 0): [draw(st.lists(line, min_size=shortest, max_size=6)) for shortest in (1, 0)]
        for y in range(2)
        for x in range(2)
    }


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(blocks=kernels(), chunk_bytes=st.integers(100, 2000))
def test_every_layout_and_chunk_size_matches_the_oracle(tmp_path_factory, blocks, chunk_bytes):
    folder = tmp_path_factory.mktemp("random")
    lines = {at: [[row[0] for row in warp] for warp in warps] for at, warps in blocks.items()}
    kernel, _ = read_kernel(write(folder, grouped(lines, grid=(2, 2, 1), threads=64)))
    for block, warps in enumerate(blocks.values()):
        for index, warp in enumerate(warps):
            costs = [expected_cost(opcode, addresses) for _, opcode, _, addresses in warp]
            assert column(kernel, "opcode", block, index) == [row[1] for row in warp]
            assert column(kernel, "passes", block, index) == [passes for passes, _ in costs]
            assert column(kernel, "requests", block, index) == [len(rows) for _, rows in costs]
            own = (2 * block + index) * LOCAL_WORDS
            lines_of = [
                (x + own * (x >= FIRST_LOCAL_LINE), *rest) for _, rows in costs for x, *rest in rows
            ]
            assert requests(kernel, block, index) == lines_of
            for row, sources in zip(warp, column(kernel, "sources", block, index), strict=True):
                assert row[1] == "DEPBAR.LE" or sources == (row[2] + [NO_REGISTER] * 5)[:5]
    for layout in (grouped, raw):
        path = write(folder, layout(lines, grid=(2, 2, 1), threads=64))
        assert contents(read_kernel(path, chunk_bytes)[0]) == contents(kernel)
