# A40
# The recipe is calibration/cards/a40.yaml, and docs/cards.md has the errors and blind spots.
# The measurements are those of RRZE-HPC/gpu-benches.
# Fitted by diffperf calibrate.
# diffperf: "0.1.0"
# measurements: "measurements.csv"
# sha256: "f4ccd680b47b18e95940b662bc5e2f1d0446729e24be2fca9c3d3e7970a1d7d7"
# seed: 0
# fitted: 64 rows, mean error 7.4% -> 1.4%
# held_out: 44 rows, mean error 2.9% -> 2.6%
# clock.l2_mhz: 1740 -> 1638 (95%: 1.59e+03 to 1.68e+03)
# launch.kernel_cycles: 2500 -> 2657 (95%: 2.57e+03 to 2.74e+03)
# launch.block_turnover_cycles: 300 -> 260.1 (95%: 251 to 269)
# l1.latency_cycles: 39 -> 29.17 (95%: 28.7 to 29.7)
# l2.latency_cycles: 187 -> 208.2 (95%: 204 to 212)
# dram.latency_cycles: 254 -> 256.6 (95%: 249 to 264)
# dram.bus_bytes: 2 -> 1.945 (95%: 1.92 to 1.97)
# dram.cdlr_clocks: 10 -> 11.52 (95%: 5.35 to 23.7), not determined
defaults: [architecture/ga10x@_here_, _self_]
clock:
  core_mhz: 1740
  base_mhz: 1305
  l2_mhz: 1638
  dram_mhz: 3625
launch:
  kernel_cycles: 2657
  block_turnover_cycles: 260.1
sm:
  count: 84
l1:
  latency_cycles: 29.17
l2:
  latency_cycles: 208.2
dram:
  channels: 24
  latency_cycles: 256.6
  capacity_gib: 48
  bus_bytes: 1.945
  ccd_clocks: 4
  ccdl_clocks: 6
  cdlr_clocks: 11.52
