# A40
# The recipe is calibration/cards/a40.yaml, and docs/cards.md has the errors and blind spots.
# The measurements are those of RRZE-HPC/gpu-benches.
# Fitted by diffperf calibrate.
# diffperf: "0.1.0"
# measurements: "measurements.csv"
# sha256: "f4ccd680b47b18e95940b662bc5e2f1d0446729e24be2fca9c3d3e7970a1d7d7"
# seed: 0
# fitted: 64 rows, mean error 6.7% -> 0.9%
# held_out: 44 rows, mean error 2.2% -> 1.9%
# clock.l2_mhz: 1740 -> 1650 (95%: 1.6e+03 to 1.7e+03)
# launch.kernel_cycles: 2500 -> 2684 (95%: 2.6e+03 to 2.77e+03)
# launch.block_turnover_cycles: 300 -> 259.7 (95%: 251 to 269)
# l1.latency_cycles: 39 -> 29.17 (95%: 28.7 to 29.7)
# l2.latency_cycles: 187 -> 208.1 (95%: 204 to 212)
# dram.latency_cycles: 254 -> 256.5 (95%: 249 to 264)
# dram.bus_bytes: 2 -> 1.938 (95%: 1.91 to 1.96)
# dram.cdlr_clocks: 10 -> 11.9 (95%: 5.51 to 24.6), not determined
defaults: [architecture/ga10x@_here_, _self_]
clock:
  core_mhz: 1740
  base_mhz: 1305
  l2_mhz: 1650
  dram_mhz: 3625
launch:
  kernel_cycles: 2684
  block_turnover_cycles: 259.7
sm:
  count: 84
  scheduler: gto
l1:
  latency_cycles: 29.17
l2:
  latency_cycles: 208.1
dram:
  channels: 24
  latency_cycles: 256.5
  capacity_gib: 48
  bus_bytes: 1.938
  ccd_clocks: 4
  ccdl_clocks: 6
  cdlr_clocks: 11.9
