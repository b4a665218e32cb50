# H200 with a GH200's memory: 4.0 TB/s, where an H200 has 4.8
# The recipe is calibration/cards/h200.yaml, and docs/cards.md has the errors and blind spots.
# The measurements are those of RRZE-HPC/gpu-benches.
# Fitted by diffperf calibrate.
# diffperf: "0.1.0"
# measurements: "measurements.csv"
# sha256: "3e1541ec00f9b8d1f147c1679eeb258955b6e6aa64c4cf7fb3f8ca37f3b46a0a"
# seed: 0
# fitted: 64 rows, mean error 10.1% -> 3.1%
# held_out: 44 rows, mean error 7.5% -> 5.6%
# clock.l2_mhz: 3000 -> 2705 (95%: 2.55e+03 to 2.86e+03)
# launch.kernel_cycles: 2500 -> 3935 (95%: 3.73e+03 to 4.14e+03)
# launch.block_turnover_cycles: 300 -> 287 (95%: 263 to 312)
# l1.latency_cycles: 36 -> 28.28 (95%: 27.3 to 29.3)
# l2.latency_cycles: 226 -> 240.5 (95%: 233 to 248)
# l2.far_cycles: 150 -> 201.1 (95%: 173 to 232)
# dram.latency_cycles: 211 -> 170.1 (95%: 144 to 201)
# dram.bus_bytes: 16 -> 15 (95%: 15 to 16)
# dram.cdlr_clocks: 40 -> 88.75 (95%: 79 to 99.7)
defaults: [architecture/hopper@_here_, _self_]
clock:
  core_mhz: 1980
  base_mhz: 1620
  l2_mhz: 2705
  dram_mhz: 2619
launch:
  kernel_cycles: 3935
  block_turnover_cycles: 287
sm:
  count: 132
l1:
  latency_cycles: 28.28
l2:
  latency_cycles: 240.5
  far_cycles: 201.1
  coalescing_cycles: 100
dram:
  channels: 48
  latency_cycles: 170.1
  capacity_gib: 96
  bus_bytes: 15
  ccd_clocks: 1
  ccdl_clocks: 3
  cdlr_clocks: 88.75
  write_batches: 1
