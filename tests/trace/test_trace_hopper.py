"""What version 6 of the tracer adds: its container, clusters, bulk copies and replay markers."""

import struct
import tracemalloc

import numpy as np
import pytest
from backports import zstd
from trace_samples import BASE, contents, grouped, header, load, one_warp, raw, write

from diffperf import InputError, load_trace
from diffperf.trace.files.tracez import open_tracez
from diffperf.trace.kernel import Action, Signal

HOPPER = {"accelsim_tracer_version": 6, "binary_version": 90}
EXIT = "00f0 ffffffff 0 EXIT 0 0 0 0 NoVal"
MARKERS = [f"0000 ffffffff 0 REPLAY_{each} 0 0 0 0" for each in ("START", "END")]


def loads(count, first=0):
    places = (BASE + 128 * n for n in range(first, first + count))
    return [*(f"0010 ffffffff 1 R2 LDG.E 1 R6 4 1 {at:#x} 4 0 0 NoVal" for at in places), EXIT]


def packed(blocks, trains=True, chunk_lines=64, cluster=(1, 1, 1), **options):
    lines = [line.encode() for warps in blocks.values() for warp in warps for line in warp]
    trained = zstd.train_dict(lines, 1024) if trains else None
    words = trained.dict_content if trains else b""
    body = header(**HOPPER, **options).encode() + b"\0" + struct.pack("<II", len(words), 0) + words
    index = struct.pack("<I", len(blocks))
    for place, warps in blocks.items():
        index += struct.pack("<11I", *place, *np.ravel(np.divmod(place, cluster)), 0, len(warps))
        for warp in warps:
            chunks = [warp[n : n + chunk_lines] for n in range(0, len(warp), chunk_lines)]
            index += struct.pack(
                f"<IIQ{len(chunks)}I", len(warp), len(chunks), len(body), *map(len, chunks)
            )
            body += struct.pack("<II", len(warp), len(chunks))
            for chunk in chunks:
                frame = zstd.compress("\n".join(chunk).encode(), zstd_dict=trained)
                body += struct.pack("<I", len(frame)) + frame
    return body + index + struct.pack("<Q", len(body))


BLOCKS = {(0, 0, 0): [loads(150), []], (1, 0, 0): [loads(3, 7), [*MARKERS, *loads(70)]]}
SHAPE = {"grid": (2, 1, 1), "threads": 64}


@pytest.mark.parametrize("trains", [True, False])
def test_a_container_is_its_text(tmp_path, trains):
    write(tmp_path, packed(BLOCKS, trains, **SHAPE), "kernel-1-ctx_0xa0.tracez")
    [kernel] = load_trace(tmp_path).kernels
    assert kernel.warp_length.tolist() == [[151, 0], [4, 71]]
    assert contents(kernel) == contents(load(tmp_path, grouped(BLOCKS, **SHAPE, **HOPPER)))


def test_a_container_that_is_cut_anywhere_is_refused(tmp_path):
    whole = packed(BLOCKS, **SHAPE)
    for size in [*range(0, len(whole), 97), *range(len(whole) - 20, len(whole))]:
        with pytest.raises(InputError, match=r"cut\.tracez: the file is truncated or damaged"):
            load(tmp_path, whole[:size], "cut.tracez")


def test_a_damaged_frame_is_refused(tmp_path):
    damaged = packed(BLOCKS, **SHAPE).replace(b"\x28\xb5\x2f\xfd", bytes(4))
    with pytest.raises(InputError, match="truncated or damaged"):
        load(tmp_path, damaged, "a.tracez")


def test_a_large_frame_is_unpacked_in_pieces(tmp_path):
    path = write(tmp_path, packed({(0, 0, 0): [[EXIT] * 10**6]}, False, 10**6), "a.tracez")
    tracemalloc.start()
    with open_tracez(path) as file:
        size_bytes = sum(map(len, iter(lambda: file.read(1 << 16), b"")))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size_bytes > 30e6 and peak_bytes < 6e6


def test_replay_markers_have_no_source_line_and_never_issue(tmp_path):
    lines = [f"7 {each}" for each in loads(2)]
    marked = [lines[0], MARKERS[0], lines[1], MARKERS[1], lines[2], MARKERS[0]]
    options = {"enable_lineinfo": 1, **HOPPER}
    plain = load(tmp_path, one_warp(lines, **options))
    assert contents(plain) == contents(load(tmp_path, one_warp(marked, **options)))
    assert contents(plain) == contents(
        load(tmp_path, raw({(0, 0, 0): [marked]}, **options), "a.trace")
    )


def test_blocks_are_put_cluster_after_cluster_in_every_format(tmp_path):
    blocks = {(x, y, 0): [loads(x + 2 * y)] for y in range(2) for x in range(2)}
    text, rows = grouped(blocks, grid=(2, 2, 1), **HOPPER), header(grid=(2, 2, 1), **HOPPER)
    for (x, y, _), [lines] in blocks.items():
        text = text.replace(f"= {x},{y},0\n", f"= {x},{y},0\ncluster cta = 0,{y},0\n")
        rows += "".join(f"{x} {y} 0 0 {x} 0 0 0 {y} 0 {y} {line}\n" for line in lines)
    container = packed(blocks, False, cluster=(1, 2, 1), grid=(2, 2, 1))
    for content, name in (text, "a.traceg"), (rows, "a.trace"), (container, "a.tracez"):
        kernel = load(tmp_path, content, name)
        assert (kernel.cluster_blocks, kernel.warp_length.ravel().tolist()) == (2, [1, 3, 2, 4])
    with pytest.raises(InputError, match="a cluster lacks some of its 2 blocks"):
        load(tmp_path, text[: text.rindex("#BEGIN_TB")])


@pytest.mark.parametrize(
    ("memory", "sectors", "size_bytes"),
    [
        (
            f"16 0x400 0 64 0 3 4 {BASE:#x} {BASE + 16:#x} {BASE + 256:#x} {BASE + 352:#x}",
            [1, 9],
            64,
        ),
        (f"16 0x400 0 64 0 4 {BASE:#x} 4 16 240 96", [1, 9], 64),
        (f"16 0x400 0 64 32 4 {BASE:#x} 4 128", [1, 1], 64),  # two are out of bounds
        ("16 0x400 0 64 48 4 0x0 4", [], 64),  # a lone element has no address
        ("16 0x400 0 64 64 4 0x0 4", [], 64),
    ],
)
def test_a_bulk_copy_reads_what_is_in_bounds_and_completes_all(
    tmp_path, memory, sectors, size_bytes
):
    lines = [
        f"0000 00000001 0 UTMALDG.2D 0 {memory} 0 0 NoVal",
        "0010 00000000 0 UTMALDG.2D 0 0 0x0 0 0 0 4 0x0 0 0 0 NoVal",
        *loads(1, 9),
    ]
    kernel = load(tmp_path, one_warp(lines, **HOPPER))
    assert kernel.requests.sectors.tolist() == [*sectors, 15]
    assert kernel.signals[1:].tolist() == [list(Signal(Action.ARRIVE, 0x400, 0, 0, -size_bytes))]


def test_a_copy_of_too_many_lines_is_refused(tmp_path):
    line = (
        f"0000 00000001 0 UTMALDG.3D 0 16 0x400 0 48000 0 4 {BASE:#x} 3000{' 128' * 2999} 0 0 NoVal"
    )
    with pytest.raises(InputError, match=r"line \d+: a bulk copy may touch 2,000 lines"):
        load(tmp_path, one_warp([line], **HOPPER))


def test_an_arrival_beyond_the_cluster_is_refused(tmp_path):
    line = "0000 00000001 0 SYNCS.ARRIVE.TRANS64.RED.A1T0 0 4 1 0x04028400 0 0 0 NoVal"
    with pytest.raises(InputError, match="block of rank 4, but a cluster has 1"):
        load(tmp_path, one_warp([line], **HOPPER))
