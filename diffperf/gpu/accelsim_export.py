"""A GPU to one complete Accel-Sim configuration."""

import math
import re
import warnings
from typing import Any

from diffperf.engine.uncore.l2_sets import LINES_PER_KIB
from diffperf.gpu.accelsim_options import (
    ASSUMED,
    SPECIALIZED_UNITS,
    UNIT_TIMING,
    WRITE_ALLOCATION,
    split_location,
)
from diffperf.gpu.address_map import parse_address_map
from diffperf.gpu.description import FIELDS, Gpu, flatten
from diffperf.support.errors import ModelWarning

_MOST_WARPS = 64
_HASHED_BINS = (16, 32, 64)  # Accel-Sim has a polynomial for no other size
_UNITS = [key.split(".")[1] for key in FIELDS if re.fullmatch(r"units\.\w+\.latency_cycles", key)]
# Without effect on a trace's timing, but Accel-Sim's defaults for them do not run.
_SCAFFOLDING = {
    "gpgpu_compute_capability_major": "8",
    "gpgpu_compute_capability_minor": "6",
    "gpgpu_occupancy_sm_number": "86",
    "gpgpu_coalesce_arch": "86",
    "gpgpu_tensor_core_avail": "1",
    "gpgpu_num_tensor_core_units": "4",
    "gpgpu_cache:il1": "N:64:128:16,L:R:f:N:L,S:2:48,4",
    "gpgpu_tex_cache:l1": "N:4:128:256,L:R:m:N:L,T:512:8,128:2",
    "gpgpu_const_cache:l1": "N:128:64:8,L:R:f:N:L,S:2:64,4",
    "gpgpu_mem_address_mask": "1",
    "icnt_flit_size": "40",
    "gpgpu_memlatency_stat": "14",
    "gpgpu_runtime_stat": "500",
    "visualizer_enabled": "0",
}


def accelsim_text(gpu: Gpu) -> str:
    """`gpgpusim.config` and `trace.config` in one. Warns of whatever had to change to fit."""
    wanted = flatten(gpu)
    values = _expressible(wanted)
    changes = [
        f"{key} {_text(wanted[key])} becomes {_text(value)}"
        for key, value in values.items()
        if value != wanted[key]
    ]
    if changes:
        message = f"Accel-Sim cannot express this design exactly: {'; '.join(changes)}"
        warnings.warn(message, ModelWarning, stacklevel=3)
    options = _field_options(values) | _derived_options(values) | _SCAFFOLDING
    header = "# Written by diffperf. It includes the options of trace.config.\n"
    if values["sm.scheduler"] == "grro":
        header += "# Only GCStack's fork has the scheduler grro. For upstream, change it to gto.\n"
    return header + "".join(f"-{name} {value}\n" for name, value in options.items())


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _nearest_multiple(value: float, step: float) -> float:
    return max(1, round(value / step)) * step


def _expressible(wanted: dict[str, Any]) -> dict[str, Any]:
    """The closest design on which Accel-Sim runs."""
    values = {key: wanted[key] for key in FIELDS}
    if values["sm.scheduler"] not in FIELDS["sm.scheduler"].allowed:  # a user's policy
        values["sm.scheduler"] = "gto"
    for key, field in FIELDS.items():
        if not field.accelsim:
            values[key] = field.default
        elif field.kind == "continuous" and not key.startswith("clock."):
            scale = field.accelsim_scale
            values[key] = max(round(wanted[key] * scale), math.ceil(field.low * scale)) / scale
    for unit in _UNITS:  # the interval is a part of the latency
        latency, interval = f"units.{unit}.latency_cycles", f"units.{unit}.interval_cycles"
        values[latency] = max(values[latency], values[interval])
    values["sm.warps"] = min(values["sm.warps"], _MOST_WARPS)
    for key in ("l1.sets", "l2.sets"):  # the set is picked with a mask
        values[key] = 1 << round(math.log2(values[key]))
    l1_way_kib = values["l1.sets"] / LINES_PER_KIB
    l1_step_kib = max(l1_way_kib, 1) if values["shared.carveouts_kib"] else l1_way_kib
    least_kib = (max(values["shared.carveouts_kib"], default=0) // l1_step_kib + 1) * l1_step_kib
    l1_kib = _nearest_multiple(wanted["l1.capacity_kib"], l1_step_kib)
    values["l1.capacity_kib"] = float(max(l1_kib, least_kib))
    values["l2.slice_kib"] = _nearest_multiple(
        wanted["l2.slice_kib"], values["l2.sets"] / LINES_PER_KIB
    )
    if values["l2.sets"] not in _HASHED_BINS:
        values["l2.set_index"] = "linear"
    bins = values["l2.slices_per_channel"] << (values["dram.channels"] - 1).bit_length()
    if bins not in _HASHED_BINS and values["l2.slice_index"] == "polynomial":
        values["l2.slice_index"] = "linear"
    # Accel-Sim aborts on an address whose bank does not exist.
    addressed_banks = 1 << len(parse_address_map(values["dram.address_map"]).bank_bits)
    if values["dram.banks"] < addressed_banks:
        values["dram.banks"] = addressed_banks
        values["dram.bank_groups"] = math.gcd(addressed_banks, values["dram.bank_groups"])
    return values


def _field_options(values: dict[str, Any]) -> dict[str, str]:
    parts: dict[str, dict[str, str]] = {}
    for key, field in FIELDS.items():
        value = values[key]
        if field.accelsim_codes:
            value = field.accelsim_codes[field.allowed.index(value)]
        elif field.type is bool or field.accelsim_scale != 1:
            value = round(value * field.accelsim_scale)
        if field.accelsim:
            name, part = split_location(field.accelsim)
            parts.setdefault(name, {})[part] = _text(value).replace(" ", "")
    l1, l2 = parts["gpgpu_cache:dl1"], parts["gpgpu_cache:dl2"]
    l1["3"] = _text(values["l1.capacity_kib"] * LINES_PER_KIB / values["l1.sets"])
    l1["7"] = WRITE_ALLOCATION[l1["5"]]
    l2["3"] = _text(values["l2.slice_kib"] * LINES_PER_KIB / values["l2.sets"])
    if not values["shared.carveouts_kib"]:
        del parts["gpgpu_unified_l1d_size"], parts["gpgpu_shmem_option"]
    return ASSUMED | {name: _joined(name, each) for name, each in parts.items()}


def _joined(name: str, parts: dict[str, str]) -> str:
    if "" in parts:
        return parts[""]
    if not all(part.isdecimal() for part in parts):
        return ":".join(f"{part}={text}" for part, text in parts.items())
    texts = [parts[part] for part in sorted(parts, key=int)]
    if name in ASSUMED:
        return ASSUMED[name].replace("*", "{}").format(*texts)
    return ("," if name.startswith(UNIT_TIMING) else ":").join(texts)


def _derived_options(values: dict[str, Any]) -> dict[str, str]:
    """Options that repeat a field. The PTX latencies only size the pipelines, so must keep up."""
    latency = {unit: _text(values[f"units.{unit}.latency_cycles"]) for unit in _UNITS}
    tensor_interval = _text(values["units.tensor.interval_cycles"])
    shared_bytes = str(round(values["shared.capacity_kib"] * 1024))
    return {
        "gpgpu_adaptive_cache_config": "1" if values["shared.carveouts_kib"] else "0",
        "gpgpu_shmem_sizeDefault": shared_bytes,
        "gpgpu_shmem_per_block": shared_bytes,
        "gpgpu_registers_per_block": str(values["sm.registers"]),
        f"{UNIT_TIMING}tensor": f"{latency['tensor']},{tensor_interval}",
        "ptx_opcode_latency_int": ",".join([latency["int"]] * 6),
        "ptx_opcode_latency_fp": ",".join([latency["fp32"]] * 5),
        "ptx_opcode_latency_dp": ",".join([latency["fp64"]] * 5),
        "ptx_opcode_latency_sfu": latency["sfu"],
        "ptx_opcode_latency_tesnor": latency["tensor"],  # Accel-Sim's spelling
    } | {
        f"specialized_unit_{number}": f"1,4,{latency[unit]},4,4,{name}"
        for number, (unit, name) in enumerate(SPECIALIZED_UNITS.items(), start=1)
    }
