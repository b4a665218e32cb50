# A100 PCIe 80 GB
# The recipe is calibration/cards/a100.yaml, and docs/cards.md has the errors and blind spots.
# The measurements are those of RRZE-HPC/gpu-benches.
# Fitted by diffperf calibrate.
# diffperf: "0.1.0"
# measurements: "measurements.csv"
# sha256: "5f86fa5ac01094626747f5648ca29c781086071bf09d6fcec3e4062f07822f05"
# seed: 0
# fitted: 60 rows, mean error 14.8% -> 2.0%
# held_out: 44 rows, mean error 3.6% -> 3.6%
# clock.l2_mhz: 2820 -> 2217 (95%: 2.14e+03 to 2.3e+03)
# launch.block_turnover_cycles: 300 -> 266 (95%: 255 to 277)
# l1.latency_cycles: 36 -> 29.24 (95%: 28.7 to 29.8)
# l2.latency_cycles: 226 -> 163.9 (95%: 161 to 167)
# l2.far_cycles: 150 -> 176.4 (95%: 160 to 194)
# dram.latency_cycles: 211 -> 171.1 (95%: 159 to 184)
# dram.bus_bytes: 16 -> 15.47 (95%: 15 to 16)
# dram.cdlr_clocks: 8 -> 11.94 (95%: 8.01 to 17.6), not determined
defaults: [architecture/ga100@_here_, _self_]
clock:
  core_mhz: 1410
  base_mhz: 1065
  l2_mhz: 2217
  dram_mhz: 1512
launch:
  block_turnover_cycles: 266
sm:
  count: 108
  scheduler: gto
l1:
  latency_cycles: 29.24
l2:
  latency_cycles: 163.9
  far_cycles: 176.4
dram:
  channels: 40
  latency_cycles: 171.1
  capacity_gib: 80
  bus_bytes: 15.47
  ccd_clocks: 1
  ccdl_clocks: 3
  cdlr_clocks: 11.94
  refresh_ns: 300
