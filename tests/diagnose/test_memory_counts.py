"""Counts on tiny traces: worked out by hand, and against a count byte by byte."""

import random
import sys
from collections import defaultdict
from functools import partial
from itertools import zip_longest

import pytest
from tiny_kernels import BARRIER, EXIT, op
from trace_samples import BASE, LOCAL_BASE, SHARED_BASE, grouped, raw, write

import diffperf
from diffperf import InputError, ModelWarning
from diffperf.cli.main import main
from diffperf.diagnose.memory import analysis, live_ranges
from diffperf.trace.files.reader import open_kernel


def load(at, stride=4, opcode="LDG.E", **options):
    return op(opcode, 4, 2, at=at, stride=stride, **options)


def store(at, stride=4, opcode="STS", **options):
    return op(opcode, None, 2, 4, at=at, stride=stride, **options)


shared_load = partial(load, opcode="LDS")


def text(*blocks, form=grouped, **header):
    """Each block is a list of warps, and each warp a list of lines. A line's PC is its index."""
    numbered = {
        (index, 0, 0): [[f"{16 * i:04x} {x}" for i, x in enumerate([*w, EXIT])] for w in block]
        for index, block in enumerate(blocks)
    }
    header = {"shmem": 0, "accelsim_tracer_version": 4, "grid": (len(blocks), 1, 1)} | header
    return form(numbered, threads=32 * len(blocks[0]), **header)


@pytest.fixture
def arrays(tmp_path):
    def of(*blocks, **header):
        return diffperf.memory(write(tmp_path, text(*blocks, **header))).kernels[0].arrays

    return of


def test_a_tile_that_is_refilled_for_each_use_is_not_reused(arrays):
    turns = [[load(BASE + 128 * i), store(0), BARRIER, shared_load(0), BARRIER] for i in range(5)]
    tile, *_ = arrays([[line for turn in turns for line in turn]], shmem=128)
    assert (tile.footprint_bytes, tile.written_bytes, tile.read_bytes) == (128, 640, 640)
    assert (tile.reuse, tile.max_reuse, tile.block_reuse) == (1, 1, 5)
    assert (tile.advice, tile.target, tile.shared_bytes_after) == ("demote", "device", 0)


def test_barriers_order_the_warps(arrays):
    """The file has all of the reader's lines before the writer's."""
    reader = [BARRIER, shared_load(0), BARRIER, BARRIER, *[shared_load(0)] * 5]
    writer = [store(0), BARRIER, BARRIER, store(0), BARRIER]
    (tile,) = arrays([reader, writer], shmem=128)
    assert (tile.min_reuse, tile.reuse, tile.max_reuse, tile.exchanged_share) == (1, 3, 5, 1)
    assert (tile.unread_share, tile.advice) == (0, "keep")


def test_reuse_across_blocks_does_not_count(arrays):
    (apart,) = arrays(*[[[load(BASE)]]] * 8)
    (together,) = arrays([[load(BASE)]] * 8)
    assert (apart.reuse, together.reuse) == (1, 8)
    assert apart.footprint_bytes == apart.touched_bytes == together.footprint_bytes == 128


def test_a_broadcast_is_one_read_for_the_warp(arrays):
    (scalar,) = arrays([[load(BASE, 0)] * 2])
    assert (scalar.footprint_bytes, scalar.reuse, scalar.warp_reuse) == (4, 64, 2)


@pytest.mark.parametrize(
    ("opcode", "width"),
    [("LDG.E.U8", 1), ("LDG.E.S16", 2), ("RED.E.ADD.F64.RN", 8), ("LDG.E.LTC64B.128", 16)],
)
def test_neighbouring_elements_of_any_width_are_not_reuse(opcode, width, arrays):
    (array,) = arrays([[load(BASE, width, opcode)]])
    assert (array.element_bytes, array.footprint_bytes, array.reuse) == (width, 32 * width, 1)


def test_a_matrix_load_reads_rows_for_the_whole_warp(arrays):
    lines = [store(0, 16, "STS.128"), load(0, 16, "LDSM.16.M88.2")]
    (tile,) = arrays([lines], shmem=512)
    assert (tile.read_bytes, tile.unread_share, tile.exchanged_share) == (256, 0.5, 1)


def test_generic_accesses_go_by_their_window(arrays):
    lines = [load(at, opcode="LD.E") for at in (SHARED_BASE, LOCAL_BASE + 0xFFF000, BASE)]
    found = arrays([[store(0), *lines, load(0xFFF000, opcode="LDL")]], shmem=128)
    assert [(each.space, each.read_bytes) for each in found] == [("shared", 128), ("device", 128)]


def test_copies_divide_what_one_instruction_touches(tmp_path):
    write(tmp_path, text([[load(BASE + 512, 32), load(BASE + 8192), load(BASE + 8320)]]))
    copies = [f"MemcpyHtoD,{BASE + at:#x},{n}" for at, n in [(0, 1024), (16, 4), (1024, 2048)]]
    late = f"MemcpyHtoD,{BASE + 8192:#x},64"
    write(tmp_path, "\n".join([*copies, "kernel-1.traceg", late]), "kernelslist.g")
    found = diffperf.memory(tmp_path).kernels[0].arrays
    assert [(int(x.name, 16) - BASE, x.origin, x.size_bytes, x.footprint_bytes) for x in found] == [
        (0, "copy", 1024, 64),
        (1024, "copy", 2048, 64),
        (8192, "inferred", 256, 256),
    ]


@pytest.mark.parametrize(("order", "added_bytes"), [("in turn", 1024), ("sweeping", 0)])
def test_a_large_array_is_promoted_only_if_a_tile_is_enough(order, added_bytes, arrays):
    rows = range(0, 200 * 1024, 512)
    starts = [at for at in rows for _ in range(2)] if order == "in turn" else [*rows, *rows]
    lines = [load(BASE + at, 16, "LDG.E.128") for at in starts]
    (array,) = arrays([lines] * 2, device_arrays=f"x,{BASE:#x},{200 * 1024}")
    assert (array.name, array.footprint_bytes, array.reuse) == ("x", 200 * 1024, 4)
    assert array.live_bytes == (512 if added_bytes else 200 * 1024)
    assert array.shared_bytes_after == added_bytes  # an element for each thread


@pytest.mark.parametrize(
    ("opcode", "advice"),
    [("LDG.E.SYS", "promote"), ("LDG.E.STRONG.SYS", "keep"), ("ATOMG.E.CAS.STRONG.GPU", "keep")],
)
def test_flags_and_locks_stay_in_device_memory(opcode, advice, arrays):
    assert arrays([[load(BASE, 0, opcode)] * 8])[0].advice == advice


def test_repeated_stores_go_to_registers_only_if_one_thread_makes_them(arrays):
    again = store(BASE, opcode="STG.E")
    assert arrays([[again] * 4])[0].target == "registers"
    assert arrays([[again] * 4] * 2)[0].advice == "keep"


def test_computed_values_that_pass_between_threads_are_not_demoted(arrays):
    lines = [load(BASE), op("FADD", 4, 4, 4), store(0), shared_load(4, mask=1)]
    assert arrays([lines], shmem=128)[0].advice == "keep"
    assert arrays([[lines[0], *lines[2:]]], shmem=128)[0].advice == "demote"


def test_a_sample_has_the_occupancy_of_its_grid(arrays):
    (unused,) = arrays([[]], shmem=50 * 1024, grid=(10**6, 1, 1), block_sample=1)
    assert (unused.advice, unused.footprint_bytes, unused.blocks_per_sm_after) == ("shrink", 0, 16)


def test_asynchronous_copies_withhold_advice(arrays):
    with pytest.warns(ModelWarning, match="LDGSTS"):
        tile, source = arrays([[load(BASE, 16, "LDGSTS.E.128"), shared_load(0)]], shmem=8192)
    assert (tile.advice, source.read_bytes) == ("keep", 512)


def test_launches_share_a_finding_and_names_stay_text(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", sys.argv)
    for number, shmem in enumerate([4096, 8192, 0]):
        write(
            tmp_path, text([[]], shmem=shmem, kernel_name="[/b]\x1b[2J"), f"kernel-{number}.traceg"
        )
    write(tmp_path, "".join(f"kernel-{n}.traceg\n" for n in range(3)), "kernelslist.g")
    (finding,) = diffperf.memory(tmp_path).findings
    assert "2 of 3 launches" in finding.evidence
    assert main(["memory", str(tmp_path), f"out={tmp_path}"]) == 0
    assert "[/b]?[2J" in capsys.readouterr().out


def test_bad_input_is_named(tmp_path):
    with pytest.raises(InputError, match=r"kernel-1\.traceg: -device arrays must list"):
        diffperf.memory(write(tmp_path, text([[]], device_arrays="x")))
    with pytest.raises(InputError, match="path"):
        diffperf.memory(diffperf.load_trace(tmp_path))


def counted_by_byte(blocks):
    """`blocks` hold phases, and each of those a list of accesses for each warp."""
    values, footprints, touched = [], [], set()
    for phases in blocks:
        current = defaultdict(list)
        turns = (turn for phase in phases for turn in zip_longest(*phase))
        accesses = ((warp, each) for turn in turns for warp, each in enumerate(turn) if each)
        for time, (warp, (is_store, at, stride, width, mask)) in enumerate(accesses):
            lanes = [lane for lane in range(32) if mask >> lane & 1]
            for rank, lane in enumerate(lanes):
                for byte in range(at + rank * stride, at + rank * stride + width):
                    ranges = current[byte]
                    if not ranges or (is_store and ranges[-1]["first"] != time):
                        ranges.append({"reads": 0, "threads": set(), "first": time})
                    ranges[-1]["reads"] += not is_store
                    ranges[-1]["threads"].add((warp, lane))
                    ranges[-1]["last"] = time
        values.append([value for ranges in current.values() for value in ranges])
        footprints.append(len(current))
        touched |= current.keys()
    reads = [value["reads"] for block in values for value in block]
    exchanged = sum(x["reads"] for block in values for x in block if len(x["threads"]) > 1)
    return {
        "footprint_bytes": max(footprints),
        "touched_bytes": len(touched),
        "read_bytes": sum(reads),
        "reuse": sum(reads) / len(reads),
        "block_reuse": sum(reads) / sum(footprints),
        "min_reuse": min(reads),
        "max_reuse": max(reads),
        "unread_share": reads.count(0) / len(reads),
        "exchanged_share": exchanged / sum(reads),
        "live_bytes": max(
            sum(x["first"] <= time <= x["last"] for x in block)
            for block in values
            for time in {x["first"] for x in block}
        ),
    }


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("form", [grouped, raw])
def test_random_kernels_in_small_pieces(seed, form, tmp_path, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(live_ranges, "WINDOW_CELLS", draw.choice([1, 300, 10_000]))
    monkeypatch.setattr(analysis, "KEPT_BYTES", draw.choice([0, 1 << 30]))
    chunk_bytes = draw.choice([200, 900, 1 << 20])
    monkeypatch.setattr(analysis, "open_kernel", partial(open_kernel, chunk_bytes=chunk_bytes))

    def access():
        width = draw.choice([1, 4, 4, 16])
        mask = draw.choice([0xFFFFFFFF, 0xFF00, 1, draw.getrandbits(32)])
        return (
            draw.random() < 0.3,
            width * draw.randrange(9),
            width * draw.randrange(3),
            width,
            mask,
        )

    def line(is_store, at, stride, width, mask):
        opcode = f"{'STG' if is_store else 'LDG'}.E.U{8 * width}"
        return op(opcode, None, at=BASE + at, stride=stride, mask=mask)

    def lines(phases, warp):
        return [x for phase in phases for x in [*(line(*each) for each in phase[warp]), BARRIER]]

    def random_phase():
        return [[access() for _ in range(draw.randrange(5))] for _ in range(2)]

    blocks = [[random_phase() for _ in range(3)] for _ in range(4)]
    warps = [[lines(phases, 0), lines(phases, 1)] for phases in blocks]
    path = write(tmp_path, text(*warps, form=form, device_arrays=f"x,{BASE:#x},4096"))
    (array,) = diffperf.memory(path).kernels[0].arrays
    expected = counted_by_byte(blocks)
    assert {key: getattr(array, key) for key in expected} == pytest.approx(expected)


def test_real_traces(real_data):
    traces = real_data / "reference/traces"
    (finding,) = diffperf.memory(traces / "low_occ_smem").findings
    assert finding.kind == "shrink_array"
    for name in ("sgemm_tiled", "transpose_padded", "reduction", "conv2d", "triad_dram"):
        assert not diffperf.memory(traces / name).findings
    lists = (real_data / "formats/traces/transformer_sm89").glob("kernels*")
    grouped_form, raw_form = (diffperf.memory(path).kernels[0].arrays for path in lists)
    assert grouped_form == raw_form
