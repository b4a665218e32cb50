"""A preset that has a card's name is that card."""

import runpy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from diffperf.engine.sm.tensor import interval_cycles, work_of
from diffperf.gpu import flatten, load_gpu
from diffperf.isa import decode
from diffperf.support.resources import DEFAULT_PRESET, preset_list, preset_title, presets

ROOT = Path(__file__).parents[2]


class Sheet(NamedTuple):
    """NVIDIA's figures at the boost clock. Rates are in TFLOPS, without sparsity."""

    sms: int
    l2_mib: int
    gb_per_s: float
    fp32: float
    fp64: float  # where none is published, FP32's times the ratio of the lanes
    fp16_sums: float
    fp32_sums: float
    fp64_tensor: float | None = None
    tensor_mhz: float | None = None  # Hopper's FP16 rate is given at a lower clock


HOPPER = 66.9, 33.5, 989.4, 989.4, 66.9, 1830
SHEETS = {
    "v100": Sheet(80, 6, 900, 15.7, 7.8, 125, 125),
    "rtx2060": Sheet(30, 3, 336, 6.45, 6.45 / 32, 51.6, 25.8),
    "a100": Sheet(108, 40, 1555, 19.5, 9.7, 312, 312, 19.5),
    "a10": Sheet(72, 6, 600, 31.2, 31.2 / 64, 125, 125),
    "rtx3070": Sheet(46, 4, 448, 20.3, 20.3 / 64, 81.3, 40.6),
    "rtx3080": Sheet(68, 5, 760, 29.8, 29.8 / 64, 119, 59.5),
    "rtx4090": Sheet(128, 72, 1008, 82.6, 82.6 / 64, 330.3, 165.2),
    "rtx5090": Sheet(170, 96, 1792, 104.8, 104.8 / 64, 419, 209.5),
    "l40": Sheet(142, 96, 864, 90.5, 90.5 / 64, 181.05, 181.05),
    "t4": Sheet(40, 4, 320, 8.1, 8.1 / 32, 65, 65),
    "h100": Sheet(132, 50, 3350, *HOPPER),
    "h200": Sheet(132, 60, 4800, *HOPPER),
    "v100_fitted": Sheet(80, 6, 900, 14.1, 7.07, 113, 113),
    "a100_fitted": Sheet(108, 40, 1935, 19.5, 9.7, 312, 312, 19.5),
    "a40_fitted": Sheet(84, 6, 696, 37.4, 37.4 / 64, 149.7, 149.7),
    "h200_fitted": Sheet(132, 60, 4023, *HOPPER),  # a GH200's memory
}


def test_every_card_has_a_sheet():
    assert SHEETS.keys() == {name for name in presets() if not name.startswith("accelsim_")}
    assert DEFAULT_PRESET in SHEETS


@pytest.mark.parametrize(("name", "sheet"), SHEETS.items())
def test_a_card_has_the_sizes_and_bandwidth_of_its_sheet(name, sheet):
    gpu = load_gpu(name)
    dram = gpu.dram
    assert gpu.sm.count == sheet.sms
    assert gpu.l2.slice_kib * gpu.l2.slices_per_channel * dram.channels == sheet.l2_mib * 1024
    bytes_per_clock = dram.channels * dram.bus_bytes * dram.beats_per_clock
    share = bytes_per_clock * gpu.clock.dram_mhz / 1000 / sheet.gb_per_s
    least = 0.93 if name.endswith("_fitted") else 0.995  # a fitted bus absorbs refresh
    assert least < share < 1.005


@pytest.mark.parametrize(("name", "sheet"), SHEETS.items())
def test_a_card_has_the_rates_of_its_sheet(name, sheet):
    gpu, peak = load_gpu(name), {"units.tensor.warp_factor": 1}  # Hopper's takes a warpgroup

    def tflops(fmas, interval, mhz=None):
        return 2 * fmas / interval * 4 * gpu.sm.count * (mhz or gpu.clock.core_mhz) / 1e6

    def tensor(opcode, fmas, mhz=None):
        work = np.array(work_of(decode(opcode, 80)))
        return tflops(fmas, interval_cycles(np, flatten(gpu) | peak, work), mhz)

    def near(rate, within=0.006):
        return pytest.approx(rate, rel=within)

    assert tflops(32, gpu.units.fp32.interval_cycles) == near(sheet.fp32)
    fitted_rate = name == "v100_fitted"
    attained = 64 / 74 if gpu.sm.compute_capability == 86 else 1  # as measured on GA10x
    assert tflops(32, gpu.units.fp64.interval_cycles) == near(
        attained * sheet.fp64, 0.03 if fitted_rate else 0.006
    )
    assert tensor("HMMA.16816.F16", 2048, sheet.tensor_mhz) == near(sheet.fp16_sums)
    assert tensor("HMMA.1688.F32", 1024, sheet.tensor_mhz) == near(sheet.fp32_sums)
    if sheet.fp64_tensor:
        assert tensor("DMMA.884", 256) == near(sheet.fp64_tensor)


@pytest.mark.parametrize("name", SHEETS)
def test_a_card_has_the_mechanisms_of_silicon(name):
    gpu = load_gpu(name)
    assert 0.5 < gpu.launch.kernel_cycles / gpu.clock.core_mhz < 3
    assert gpu.launch.copies_warm_l2 and gpu.shared.wide_phases and gpu.units.tensor.by_shape
    assert gpu.launch.block_turnover_cycles > 0


def test_h200_fitted_is_never_named_without_its_memory():
    assert "GH200" in preset_title("h200_fitted")
    assert f"h200_fitted [{preset_title('h200_fitted')}]" in preset_list()
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for line in page.read_text(encoding="utf-8").splitlines():
            assert "h200_fitted" not in line or "GH200" in line, page


@pytest.mark.parametrize("name", ["v100", "a100", "a40", "h200"])
def test_a_fitted_preset_is_what_its_recipe_writes(name, tmp_path):
    card = runpy.run_path(str(ROOT / "calibration/card.py"))["Card"].read(name, tmp_path)
    preset, start = load_gpu(f"{name}_fitted"), flatten(card.start)
    moved = {key for key, value in flatten(preset).items() if value != start[key]}
    assert all(map(card.is_fitted, moved)), moved
    text = presets()[f"{name}_fitted"].read_text(encoding="utf-8")
    assert text.startswith(f"# {card.title}\n")
    assert text.endswith(card.preset_text(preset))
