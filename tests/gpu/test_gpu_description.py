import re
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

from diffperf.gpu import FIELDS, check_gpu, flatten, load_gpu
from diffperf.support.errors import InputError


def test_choices_are_static_and_the_rest_are_leaves():
    gpu = load_gpu()
    numbers = [value for key, value in flatten(gpu).items() if FIELDS[key].kind != "choice"]
    assert jax.tree.leaves(gpu) == numbers
    assert all(type(value) is FIELDS[key].type for key, value in flatten(gpu).items())
    assert jax.tree.structure(gpu) == jax.tree.structure(gpu.replace({"sm.count": 3}))
    assert jax.tree.structure(gpu) != jax.tree.structure(gpu.replace({"sm.scheduler": "gto"}))


def test_replace_takes_tracers_and_leaves_the_original_alone():
    gpu = load_gpu()

    def total(latency):
        changed = gpu.replace({"units.fp32.latency_cycles": latency})
        return changed.units.fp32.latency_cycles * changed.sm.count

    assert jax.jit(jax.grad(total))(3.0) == 46
    assert gpu.units.fp32.latency_cycles == 4


def test_designs_stack_into_a_batch():
    designs = [load_gpu(overrides={"sm.count": count}) for count in (10, 20)]
    batch = jax.tree.map(lambda *leaves: jnp.array(leaves), *designs)
    assert jax.vmap(lambda gpu: gpu.sm.count * gpu.sm.warps)(batch).tolist() == [480, 960]


@pytest.mark.parametrize(
    ("name", "sms", "l2_mib", "gb_per_s"),
    [
        ("accelsim_rtx2060", 30, 3, 326),
        ("accelsim_rtx3070", 46, 4, 448),
        ("accelsim_v100", 80, 6, 870),
        ("accelsim_a100", 108, 40, 1555),
        ("accelsim_h100", 132, 50, 3350),
    ],
)
def test_mirrors_have_their_configurations_sizes(name, sms, l2_mib, gb_per_s):
    gpu = load_gpu(name)
    dram = gpu.dram
    assert gpu.sm.count == sms
    assert gpu.l2.slice_kib * gpu.l2.slices_per_channel * dram.channels == l2_mib * 1024
    bytes_per_clock = dram.channels * dram.bus_bytes * dram.beats_per_clock
    assert round(bytes_per_clock * gpu.clock.dram_mhz / 1000) == gb_per_s


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("sm.count", 0),
        ("sm.count", 2.5),
        ("sm.count", True),
        ("sm.count", None),
        ("sm.count", 10**400),
        ("sm.warps", 30),
        ("sm.scheduler", "fifo"),
        ("clock.core_mhz", float("nan")),
        ("clock.core_mhz", "fast"),
        ("sm.pipeline_cycles", -1),
        ("launch.copies_warm_l2", "maybe"),
        ("shared.carveouts_kib", [-8, 100]),
        ("shared.capacity_kib", 120),
        ("l1.capacity_kib", 100),
        ("l2.slice_kib", 4),
        ("l2.slice_kib", 1024),
        ("l2.slices_per_channel", 3),
        ("dram.banks", 18),
        ("dram.address_map", "dramid@8;RRBB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_impossible_value_is_refused_by_its_key(key, value):
    with pytest.raises(InputError, match=f"^{re.escape(key)} is"):
        load_gpu(overrides={key: value})
    with pytest.raises(InputError, match=f"^{re.escape(key)} is"):
        check_gpu(load_gpu().replace({key: value}))


@pytest.mark.parametrize(
    ("typed", "meant"), [("sm.cuont", "sm.count"), ("l1.latency", "l1.latency_cycles")]
)
def test_an_unknown_key_gets_a_suggestion(typed, meant):
    with pytest.raises(InputError, match=f"Did you mean {meant}"):
        load_gpu().replace({typed: 1})


def test_an_unknown_preset_lists_the_presets():
    with pytest.raises(InputError, match=r"rtx9090.*a100, h100"):
        load_gpu("rtx9090")


def test_the_documented_table_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "gpu_docs.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `make docs`"
