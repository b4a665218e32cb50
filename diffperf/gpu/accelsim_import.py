"""Accel-Sim configuration files to a GPU."""

import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from diffperf.engine.uncore.l2_sets import LINES_PER_KIB
from diffperf.gpu.accelsim_options import (
    ASSUMED,
    ASSUMED_DEFAULTS,
    DEFAULTS,
    SPECIALIZED_UNITS,
    UNIT_TIMING,
    WITHOUT_EFFECT,
    WRITE_ALLOCATION,
    split_location,
)
from diffperf.gpu.checks import FieldError, check_relations, typed_value
from diffperf.gpu.description import FIELDS, Gpu, unflatten
from diffperf.support.errors import InputError, ModelWarning
from diffperf.support.files import read_bytes
from diffperf.trace.kernel import SECTOR_BYTES

_OPTION = re.compile(r'-(\S+)\s+("[^"]*"|(?!-[A-Za-z])[^\s"]+)|(\S+)')
_LOCATIONS = {key: split_location(f.accelsim) for key, f in FIELDS.items() if f.accelsim}
_FIXED = {key: field.default for key, field in FIELDS.items() if field.default is not None}
_READ = {name for name, _ in _LOCATIONS.values()} | DEFAULTS.keys()
_DRAM_ORDER = "nbk:CCD:RRD:RCD:RAS:RP:RC:CL:WL:CDLR:WR:nbkgrp:CCDL:RTPL"
_USUAL_CARVEOUTS_KIB = (0, 8, 16, 32, 64, 100, 132, 164, 196)
# For policies that the model lacks: the start of Accel-Sim's code, and our closest value.
_NEAREST = {
    "sm.scheduler": {"rrr": "lrr", "two_level": "lrr", "old": "gto", "warp_limiting": "gto"},
    "l1.write_policy": {"B": "through", "E": "evict", "R": "evict"},
    "l2.set_index": dict.fromkeys("XHC", "polynomial"),
    "l2.slice_index": dict.fromkeys("13", "polynomial") | {"5": "linear", "6": "random"},
}
_UNLIMITED_AT_0 = ("dram.queue_entries", "dram.return_entries")
_NO_L1 = {"gpgpu_cache:dl1": "S:4:128:64,L:L:m:N:L,A:512:64,16:0,32", "gpgpu_gmem_skip_L1D": "1"}


def read_accelsim(path: Path) -> Gpu:
    """Read one file, or a folder's `gpgpusim.config`, and the `trace.config` that goes with it."""
    files = [path / "gpgpusim.config" if path.is_dir() else path]
    options = _read_options(files[0])
    partner = files[0].with_name("trace.config")
    if (files[0] != path or f"{UNIT_TIMING}int" not in options) and partner.is_file():
        files.append(partner)
        options |= _read_options(partner)
    if f"{UNIT_TIMING}int" not in options:
        raise InputError(
            f"{files[0]} lacks -{UNIT_TIMING}int and so the units' latencies, which Accel-Sim"
            " keeps in trace.config. Put that file beside this one, or append it."
        )
    notes = [note for option in options.items() if (note := _departure(*option))]
    notes += [
        f"-{name} is unset (assuming {ASSUMED[name]})" for name in ASSUMED if name not in options
    ]
    try:
        values = _values(DEFAULTS | options, notes)
        check_relations(values)
    except FieldError as error:
        raise InputError(f"{_place(files, error.key, options)}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path} lacks the option -{error.args[0]}") from None
    if notes:
        warnings.warn(f"{path}: not modelled: {'; '.join(notes)}", ModelWarning, stacklevel=3)
    return unflatten(values)


def _uncommented(path: Path) -> str:
    text = read_bytes(path, 1 << 20, "a GPU file").decode("utf-8-sig", errors="replace")
    return re.sub("#.*", "", re.sub("\r\n?", "\n", text))


def _read_options(path: Path) -> dict[str, str]:
    text = _uncommented(path)
    options = {name: value.strip('"') for name, value, _ in _OPTION.findall(text)}
    if "" in options:
        stray = next(match for match in _OPTION.finditer(text) if match[3])
        line = text.count("\n", 0, stray.start()) + 1
        raise InputError(
            f"{path}:{line}: expected an Accel-Sim `-option value` pair, found {stray[3][:40]!r}."
            " (A diffperf GPU file's name ends in .yaml.)"
        )
    return options


def _place(files: Sequence[Path], key: str, options: dict[str, str]) -> str:
    """Where the field's option was last set. Only errors pay for line numbers."""
    name = _LOCATIONS[key][0]
    name = _unit_options(options).get(name, name)
    for path in reversed(files):
        text = _uncommented(path)
        if starts := [match.start() for match in _OPTION.finditer(text) if match[1] == name]:
            line = text.count("\n", 0, starts[-1]) + 1
            return f"{path}:{line}: -{name}"
    return str(files[0])


def _unit_options(options: dict[str, str]) -> dict[str, str]:
    """Which option times each specialized unit: the enabled one of that name, else INT's."""
    enabled = {
        unit.rpartition(",")[2]: f"spec_op_{number}"
        for number in range(1, 9)
        if (unit := options.get(f"specialized_unit_{number}", "")).startswith("1,")
    }
    return {
        f"{UNIT_TIMING}spec_op_{number}": UNIT_TIMING + enabled.get(name, "int")
        for number, name in enumerate(SPECIALIZED_UNITS.values(), start=1)
    }


def _values(options: dict[str, str], notes: list[str]) -> dict[str, Any]:
    options = options | {ours: options[theirs] for ours, theirs in _unit_options(options).items()}
    if options["gpgpu_cache:dl1"] == "none":
        options |= _NO_L1
        notes.append("-gpgpu_cache:dl1 none (assuming an L1 that global loads skip)")
    values = dict(_FIXED)
    for key, (name, _) in _LOCATIONS.items():
        is_unset = name not in options and key in values
        if key not in ("l1.capacity_kib", "l2.slice_kib") and not is_unset:
            values[key], note = _value(key, options[name])
            if note:
                notes.append(note)
    if (per_cluster := options["gpgpu_n_cores_per_cluster"]) != "1":
        values["sm.count"] = typed_value(
            "sm.count", values["sm.count"] * typed_value("sm.count", per_cluster)
        )
    values["l2.slice_kib"] = _capacity_kib("l2.slice_kib", options["gpgpu_cache:dl2"])
    values |= _l1_sizes(
        options, values["shared.capacity_kib"], values["shared.carveouts_kib"], notes
    )
    l1 = _parts(options["gpgpu_cache:dl1"])
    if WRITE_ALLOCATION.get(l1["5"], l1["7"]) != l1["7"]:
        notes.append(f"L1 write allocation {l1['7']} (assuming {WRITE_ALLOCATION[l1['5']]})")
    if options["gpgpu_simple_dram_model"] != "0":
        values |= _simple_dram(values, options["gpgpu_simple_dram_clock_multiplier"])
    return values


def _simple_dram(values: dict[str, Any], multiplier: str) -> dict[str, Any]:
    """A pipe that takes a sector in each clock, whatever the file says of its bus and banks."""
    key = "clock.dram_mhz"
    waits = {key: 0.0 for key, field in FIELDS.items() if field.unit == "DRAM clocks"}
    return waits | {
        key: typed_value(key, values[key] * typed_value(key, multiplier)),
        "dram.bus_bytes": float(SECTOR_BYTES),
        "dram.burst_beats": 1,
        "dram.beats_per_clock": 1.0,
        "dram.dual_bus": True,
    }


def _l1_sizes(
    options: dict[str, str], shared_kib: float, carveouts: tuple[int, ...], notes: list[str]
) -> dict[str, Any]:
    if options["gpgpu_adaptive_cache_config"] == "0":
        capacity = _capacity_kib("l1.capacity_kib", options["gpgpu_cache:dl1"])
        return {"l1.capacity_kib": capacity, "shared.carveouts_kib": ()}
    unified = options["gpgpu_unified_l1d_size"]
    # The authors' A100 file lacks both. They abort on it, but its intent is plain.
    lacks_sizes = unified == "0" or carveouts == (0,)
    if unified == "0":
        capacity = _capacity_kib("l1.capacity_kib", options["gpgpu_cache:dl1"])
        if capacity <= shared_kib:  # older files size L1 as what the largest carve-out leaves
            capacity += shared_kib
    else:
        capacity = typed_value("l1.capacity_kib", unified)
    if carveouts == (0,) and shared_kib:
        carveouts = (*(kib for kib in _USUAL_CARVEOUTS_KIB if kib < shared_kib), round(shared_kib))
    if lacks_sizes and shared_kib:
        notes.append(
            "an adaptive L1 without -gpgpu_unified_l1d_size or -gpgpu_shmem_option (assuming"
            f" {capacity:g} KiB and carve-outs of {', '.join(map(str, carveouts))})"
        )
    return {"l1.capacity_kib": capacity, "shared.carveouts_kib": carveouts}


def _capacity_kib(key: str, cache: str) -> float:
    parts = _parts(cache)
    if not all(parts[index].isdecimal() for index in "123"):
        raise FieldError(key, cache, "needs whole numbers for sets:line:ways")
    return typed_value(
        key, int(parts["1"]) * int(parts["2"]) * int(parts["3"]) / 128 / LINES_PER_KIB
    )


@lru_cache(maxsize=1024)
def _parts(text: str) -> dict[str, str]:
    """The parts of an option's value, by position and by name."""
    parts = re.split("[,:]", "".join(text.split()))
    if "=" in text:
        return {"nbkgrp": "1", "CCDL": "0", "RTPL": "0"} | dict(
            p.partition("=")[::2] for p in parts
        )
    by_position = {str(index): part for index, part in enumerate(parts)}
    return by_position | dict(zip(_DRAM_ORDER.split(":"), parts, strict=False))


# A folder of designs repeats nearly every option, so each distinct text is converted once.
@lru_cache(maxsize=8192)
def _value(key: str, option: str) -> tuple[Any, str]:
    """A field's value in an option's text, and a note if it is only the nearest."""
    field, (name, part) = FIELDS[key], _LOCATIONS[key]
    text = _parts(option).get(part) if part else option
    if text is None:
        raise FieldError(key, option, "the option has too few parts")
    if key in _UNLIMITED_AT_0 and text == "0":
        return typed_value(key, field.high), ""
    if text in field.accelsim_codes:
        return field.allowed[field.accelsim_codes.index(text)], ""
    for start, nearest in _NEAREST.get(key, {}).items():
        if text.startswith(start):
            return nearest, f"-{name} {option} (assuming {key}={nearest})"
    if field.accelsim_scale != 1 and text.isdecimal():
        return typed_value(key, int(text) / field.accelsim_scale), ""
    return typed_value(key, text), ""


@lru_cache(maxsize=8192)
def _departure(name: str, value: str) -> str:
    """A note if the option asks for timing that the model does not have."""
    assumed = ASSUMED.get(name) or ASSUMED_DEFAULTS.get(name)
    if name.startswith("specialized_unit_") and value.startswith("1,"):
        known = value.rpartition(",")[2] in SPECIALIZED_UNITS.values()
        if not known:
            return f"-{name} {value} (no such unit)"
        assumed = "1,4,*,4,4,*"
    if assumed:
        matches = re.fullmatch(assumed.replace("*", "[^,:]+"), value)
        return "" if matches else f"-{name} {value} (assuming {assumed})"
    if name == "gpgpu_coalesce_arch" and value.isdecimal() and int(value) < 40:
        return f"-{name} {value} (assuming coalescing by sectors)"
    return "" if name in _READ or WITHOUT_EFFECT.match(name) else f"-{name} (unknown option)"
