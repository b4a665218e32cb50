# Tesla V100 PCIe
# The recipe is calibration/cards/v100.yaml, and docs/cards.md has the errors and blind spots.
# The measurements are those of RRZE-HPC/gpu-benches.
# Fitted by diffperf calibrate.
# diffperf: "0.1.0"
# measurements: "measurements.csv"
# sha256: "24375738bc5d07cd6af96840670b5fa6915aa17fd6af8064e4b48d37e800d0b5"
# seed: 0
# fitted: 52 rows, mean error 7.2% -> 2.4%
# held_out: 24 rows, mean error 5.5% -> 3.7%
# launch.block_turnover_cycles: 300 -> 269.6 (95%: 259 to 281)
# units.fp64.latency_cycles: 8 -> 8 (95%: 3.97 to 16.1), not determined
# units.fp64.interval_cycles: 4 -> 4.1 (95%: 4 to 4.1)
# l1.latency_cycles: 20 -> 24.19 (95%: 23.6 to 24.7)
# l2.latency_cycles: 160 -> 173.9 (95%: 170 to 178)
# dram.latency_cycles: 100 -> 128.5 (95%: 121 to 136)
# dram.bus_bytes: 16 -> 15.49 (95%: 15 to 16)
# dram.cdlr_clocks: 10 -> 8.943 (95%: 6.5 to 12.2), not determined
defaults: [architecture/volta@_here_, _self_]
clock:
  core_mhz: 1380
  base_mhz: 1230
  network_mhz: 2760
  l2_mhz: 1380
  dram_mhz: 877
launch:
  block_turnover_cycles: 269.6
sm:
  count: 80
units:
  fp64:
    is_shared: false
    latency_cycles: 8
    interval_cycles: 4.1
l1:
  latency_cycles: 24.19
l2:
  latency_cycles: 173.9
dram:
  channels: 32
  latency_cycles: 128.5
  bus_bytes: 15.49
  ccd_clocks: 1
  ccdl_clocks: 2
  cdlr_clocks: 8.943
