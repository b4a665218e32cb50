"""Recordings as the text of an Accel-Sim kernel file."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from diffperf.isa import Kind, decode
from diffperf.isa.terms import BARRIERS, INSTRUCTION_BYTES, WARP_SIZE
from diffperf.support.array_types import Int64, Integer, UInt64
from diffperf.trace.clusters import NO_CLUSTER, place_of
from diffperf.trace.header import Header
from diffperf.trace.ragged import changes
from diffperf.trace.recorded.recording import Listing, Recording, Spelled, Steps
from diffperf.trace.recorded.signals import signal_text

_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_LINES_AT_ONCE = 1 << 18


def header_text(header: Header, kernel_id: int) -> bytes:
    fields = {
        "kernel name": header.name,
        "kernel id": kernel_id,
        "grid dim": "({},{},{})".format(*header.grid),
        "block dim": "({},{},{})".format(*header.block),
        "shmem": header.shared_bytes,
        "nregs": header.registers,
        "binary version": header.binary_version,
        "cuda stream id": 0,
        "shmem base_addr": f"{header.shared_base:#018x}",
        "local mem base_addr": f"{header.local_base:#018x}",
        "nvbit version": "emulated",
        "accelsim tracer version": header.tracer_version,
        "enable lineinfo": int(header.has_source_lines),
        "device arrays": header.device_arrays,
        "shared arrays": header.shared_arrays,
        "control bits": header.control_bits,
        "block sample": "1" * header.is_sample,
    }
    lines = "".join(f"-{key} = {value}\n" for key, value in fields.items() if value != "")
    columns = "[line] PC mask dests [regs] opcode sources [regs] width [addresses] immediate"
    return f"{lines}\n#traces format = {columns}\n\n".encode()


@functools.lru_cache(maxsize=64)
def _static_text(listing: Listing, has_lines: bool) -> list[pa.Array]:
    """What goes before the mask, between it and the addresses, and after those."""
    is_new = listing.tracer_version > 5

    def pieces(row: int, op: Spelled) -> tuple[str, str, str]:
        meaning, immediate = decode(op.opcode), op.immediate
        width = "" if listing.is_signal[row] else f" {meaning.traced_width_bytes}"
        if meaning.kind == Kind.GROUP_PRODUCT:
            width, immediate = f" {immediate}{width}", 0
        start = f"{op.line} " * has_lines + f"{row * INSTRUCTION_BYTES:04x} "
        middle = f" {op.targets} {op.opcode} {op.sources}{width}"
        return start, middle, f" {immediate}{' 0 NoVal' * is_new}"

    texts = [pieces(row, op) for row, op in enumerate(listing.rows)]
    return [pa.array(part, pa.large_string()) for part in zip(*texts, strict=True)]


def _hexadecimal(values: Integer[np.ndarray, " rows"], digits: int) -> pa.Array:
    octets = values.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 8 - digits // 2 :]
    text = _DIGITS[np.stack([octets >> 4, octets & 15], axis=2)]
    buffers = [None, pa.py_buffer(text.tobytes())]
    return pa.Array.from_buffers(pa.binary(digits), len(values), buffers).cast(pa.large_string())


def _decimal(values: Integer[np.ndarray, " rows"]) -> pa.Array:
    return pa.array(values).cast(pa.large_string())


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def _concatenate(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(""))


def _shape_text(
    patterns: UInt64[np.ndarray, "shapes 32"], masks: Int64[np.ndarray, " shapes"]
) -> tuple[pa.Array, pa.Array]:
    """What goes before and after the base. As in real traces, only an unbroken run strides."""
    counts = np.bitwise_count(masks).astype(np.int64)
    idle = ~masks[:, None] >> np.arange(WARP_SIZE) & 1
    deltas = np.diff(np.take_along_axis(patterns.view(np.int64), idle.argsort(kind="stable"), 1))
    counted = np.arange(1, WARP_SIZE) < counts[:, None]
    has_holes = (masks + (masks & -masks)) & masks != 0
    scattered = has_holes | ((deltas != deltas[:, :1]) & counted).any(axis=1) | (counts == 1)
    counted[~scattered] = np.arange(WARP_SIZE - 1) == 0
    words = _concatenate(_text(" "), _decimal(deltas[counted]))
    lists = pa.LargeListArray.from_arrays(np.append(0, counted.sum(axis=1).cumsum()), words)
    return pc.if_else(scattered, _text(" 2 0x"), _text(" 1 0x")), pc.binary_join(lists, _text(""))


def lines_of(recording: Recording, steps: Steps, has_lines: bool, end: str = "") -> pa.Array:
    listing = recording.listing
    start, middle, last = (each.take(steps.row) for each in _static_text(listing, has_lines))
    is_access = listing.is_access[steps.row]
    accesses = np.flatnonzero(is_access & (steps.mask != 0))
    keys = steps.pattern[accesses].astype(np.int64) << WARP_SIZE | steps.mask[accesses]
    shapes, shape = np.unique(keys, return_inverse=True)
    before, after = _shape_text(recording.patterns[shapes >> WARP_SIZE], shapes % 2**WARP_SIZE)
    texts = _concatenate(
        before.take(shape), _hexadecimal(steps.base[accesses], 12), after.take(shape)
    )
    # Entry 0 is for other instructions, and entry 1 for an access by no lane.
    addresses = pa.concat_arrays([pa.array(["", " 1 0x0 0"], pa.large_string()), texts])
    entry = is_access.astype(np.int64)
    entry[accesses] = 2 + np.arange(len(accesses))

    is_barrier = listing.is_barrier[steps.row]
    threads, number = map(_decimal, np.divmod(steps.base[is_barrier], BARRIERS))
    is_new = listing.tracer_version > 5
    named = _concatenate(_text(" "), number, _text(" "), threads, _text(" NoVal" * is_new))
    last = pc.replace_with_mask(last, pa.array(is_barrier), named)
    is_indexed = listing.is_indexed[steps.row]
    counts = _concatenate(_text(" "), _decimal(steps.base[is_indexed]), _text(" 0 NoVal" * is_new))
    last = pc.replace_with_mask(last, pa.array(is_indexed), counts)
    if (is_signal := listing.is_signal[steps.row]).any():
        own = Steps(*(each[is_signal] for each in steps))
        last = pc.replace_with_mask(last, pa.array(is_signal), _signal_texts(recording, own))
    return _concatenate(
        start, _hexadecimal(steps.mask, 8), middle, addresses.take(entry), last, _text(end)
    )


def _signal_texts(recording: Recording, steps: Steps) -> pa.Array:
    @functools.cache
    def text(row: int, mask: int, pattern: int, base: int) -> str:
        op = recording.listing.rows[row]
        return signal_text(op.opcode, int(op.targets[0]), mask, recording.patterns[pattern], base)

    return pa.array(map(text, *(each.tolist() for each in steps)), pa.large_string())


def _block_text(header: Header, block: int) -> bytes:
    place = place_of(block, header.grid, header.cluster)
    lines = {"thread block": place}
    if header.cluster != NO_CLUSTER:
        lines["cluster id"], lines["cluster cta"] = map(tuple, np.divmod(place, header.cluster))
        lines["cluster rank"] = (block % math.prod(header.cluster),)
    text = "".join(f"{key} = {','.join(map(str, value))}\n" for key, value in lines.items())
    return f"#BEGIN_TB\n\n{text}\n".encode()


def blocks_text(header: Header, recordings: Iterable[Recording]) -> Iterator[bytes]:
    """Each recording has whole blocks, and is in the order of its warps."""
    for recording in recordings:
        firsts = np.flatnonzero(changes(recording.runs["warp"]))
        lengths = np.add.reduceat(recording.runs["count"], firsts, dtype=np.int64).tolist()
        length_of, written = (
            dict(zip(recording.runs["warp"][firsts].tolist(), lengths, strict=True)),
            0,
        )
        for part in recording.parts(_LINES_AT_ONCE):
            lines = lines_of(part, part.steps(), header.has_source_lines, "\n")
            offsets, text = (
                np.frombuffer(lines.buffers()[1], np.int64),
                memoryview(lines.buffers()[2]),
            )
            firsts = np.flatnonzero(changes(part.runs["warp"]))
            counts = np.add.reduceat(part.runs["count"], firsts, dtype=np.int64).tolist()
            pieces: list[bytes | memoryview] = []
            done = 0
            for key, count in zip(part.runs["warp"][firsts].tolist(), counts, strict=True):
                block, warp = divmod(key, WARP_SIZE)
                if not written and warp == 0:
                    pieces.append(_block_text(header, block))
                if not written:
                    pieces.append(b"warp = %d\ninsts = %d\n" % (warp, length_of[key]))
                pieces.append(text[offsets[done] : offsets[done + count]])
                done, written = done + count, (written + count) % length_of[key]
                if not written:
                    pieces.append(b"\n#END_TB\n\n" if warp == header.block_warps - 1 else b"\n")
            yield b"".join(pieces)
