# Ampere's GA100. A value's mark says what it was fitted to: applications, or the tables of
# a100_fitted. DRAM's timings are Accel-Sim's for HBM2.
defaults: [silicon@_here_, _self_]
clock:
  network_mhz: 5640  # so that the slices limit the rate, and not the heads of queues
  l2_mhz: 1673  # applications
launch:
  profiled_cycles: 2127  # applications
  kernel_cycles: 2500  # assumed
  block_turnover_cycles: 383  # applications
sm: {compute_capability: 80, warps: 64, blocks: 32, ldst_lanes: 32}
fetch: {miss_cycles: 305, line_cycles: 54}  # applications
units:
  fp32: {interval_cycles: 2}
  fp64: {latency_cycles: 8, interval_cycles: 4}
  tensor: {latency_cycles: 25, interval_cycles: 8, fp64_speedup: 2}  # 1,024 FMAs a cycle in each SM
shared:
  capacity_kib: 164
  carveouts_kib: [0, 8, 16, 32, 64, 100, 132, 164]
  reserved_bytes: 1024
  granule_bytes: 128
  latency_cycles: 18
l1:
  capacity_kib: 192
  latency_cycles: 29.21  # tables
l2:
  slice_kib: 512
  sets: 256
  atomic_cycles: 1.6  # applications
  atomic_pairs: true
  serves_pairs: true
  write_back_percent: 45  # as the DRAM traffic of applications shows
  latency_cycles: 163.9  # tables
  far_cycles: 180.8  # tables
dram:
  latency_cycles: 282  # applications
  bus_bytes: 16
  burst_beats: 2
  beats_per_clock: 2
  dual_bus: true
  # A channel here stands for two pseudo-channels, which each have their own banks.
  banks: 64
  bank_groups: 16
  # 1 and 3, stretched by what refresh takes.
  ccd_clocks: 1.019
  ccdl_clocks: 3.057
  refresh_ns: 230  # assumed
  rrd_clocks: 2.5
  rcd_clocks: 18
  ras_clocks: 41
  rp_clocks: 18
  rc_clocks: 58
  cl_clocks: 18
  wl_clocks: 3
  cdlr_clocks: 0.019  # tables
  write_batches: 1  # as for the tables
  wr_clocks: 15
  rtpl_clocks: 5
