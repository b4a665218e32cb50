"""Where each 128-byte line lives: its L2 slice and set, and its DRAM bank and row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from diffperf.engine.program import ADDRESS_LINES
from diffperf.engine.uncore.dram import BANK_BITS
from diffperf.gpu import Gpu
from diffperf.gpu.address_map import parse_address_map
from diffperf.support.array_types import Int32, Int64, UInt64
from diffperf.trace.kernel import LINE_BYTES

# Bins: the polynomial over GF(2), and how many of the upper address bits it hashes.
_POLYNOMIALS = {16: (0b10011, 13), 32: (0b100101, 15), 64: (0b1000011, 19)}
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


class Interleaving(NamedTuple):
    """The fields of a GPU that decide placement. Designs that agree on them share a table."""

    channels: int
    slices_per_channel: int
    sets: int
    banks: int
    slice_index: str
    set_index: str
    layout: str
    hashed_banks: bool

    @classmethod
    def of(cls, gpu: Gpu) -> "Interleaving":
        return cls(
            int(gpu.dram.channels),
            int(gpu.l2.slices_per_channel),
            int(gpu.l2.sets),
            int(gpu.dram.banks),
            gpu.l2.slice_index,
            gpu.l2.set_index,
            gpu.dram.address_map,
            bool(gpu.dram.hashed_banks),
        )


def place(lines: UInt64[np.ndarray, " lines"], where: Interleaving) -> Int32[np.ndarray, "lines 4"]:
    """For each line: slice, set in the slice, row and bank in one word, and its address."""
    address = (lines * np.uint64(LINE_BYTES) & np.uint64(2**63 - 1)).astype(np.int64)
    stripe_bits, bank_bits, row_bits = parse_address_map(where.layout)

    upper, channel = np.divmod(address >> stripe_bits, where.channels)
    in_channel = upper << stripe_bits | address & ((1 << stripe_bits) - 1)
    bank = _gather_bits(in_channel, bank_bits)
    row = _gather_bits(in_channel, row_bits) % (1 << (31 - BANK_BITS))

    slice_bits = where.slices_per_channel.bit_length() - 1
    slices = where.channels * where.slices_per_channel
    l2_slice = channel * where.slices_per_channel + bank % where.slices_per_channel
    if where.slice_index == "random":  # a rotation for each round of stripes keeps the load even
        turn = _scrambled(
            in_channel >> max(stripe_bits, *(x + 1 for x in bank_bits[:slice_bits]), 0)
        )
        l2_slice = (l2_slice ^ turn % where.slices_per_channel) + (turn >> 2 << slice_bits)
        l2_slice %= slices
    elif where.slice_index == "polynomial":
        bins = 1 << (slices - 1).bit_length()
        l2_slice = _hash(upper >> slice_bits if bins == slices else upper, l2_slice, bins) % slices

    in_slice = in_channel
    for position in reversed(bank_bits[:slice_bits]):
        in_slice = in_slice >> (position + 1) << position | in_slice & ((1 << position) - 1)
    tag, l2_set = np.divmod(in_slice // LINE_BYTES, where.sets)
    if where.set_index == "random":
        l2_set = (l2_set + _scrambled(tag)) % where.sets
    elif where.set_index == "polynomial":
        l2_set = _hash(tag, l2_set, where.sets)

    if where.hashed_banks:
        bank = bank + _scrambled(row)
    location = row << BANK_BITS | bank % where.banks
    residue = address // LINE_BYTES % ADDRESS_LINES
    return np.stack([l2_slice, l2_set, location, residue], axis=1).astype(np.int32)


def _gather_bits(
    values: Int64[np.ndarray, " n"], positions: Sequence[int]
) -> Int64[np.ndarray, " n"]:
    packed = np.zeros_like(values)
    for index, position in enumerate(positions):
        packed |= (values >> position & 1) << index
    return packed


def _scrambled(values: Int64[np.ndarray, " n"]) -> Int64[np.ndarray, " n"]:
    """Multiplicative hashing, twice, to 24 bits."""
    mixed = values.astype(np.uint64) * _GOLDEN
    return ((mixed ^ mixed >> np.uint64(29)) * _GOLDEN >> np.uint64(40)).astype(np.int64)


def _hash(
    upper: Int64[np.ndarray, " n"], index: Int64[np.ndarray, " n"], bins: int
) -> Int64[np.ndarray, " n"]:
    """`index` XOR the remainder of `upper * bins` by the polynomial; linear where there is none."""
    if bins not in _POLYNOMIALS:
        return index
    polynomial, bits = _POLYNOMIALS[bins]
    remainder = polynomial ^ bins
    for position in range(bits):
        index = index ^ (upper >> position & 1) * remainder
        remainder = remainder << 1 ^ (polynomial if remainder << 1 & bins else 0)
    return index
