# Ampere's GA102 and GA104. A value's mark says what it was fitted to: applications, or the
# tables of a40_fitted. DRAM's timings are Accel-Sim's for GDDR6.
defaults: [silicon@_here_, _self_]
clock:
  network_mhz: 3480  # twice the core's clock
  l2_mhz: 1187  # applications
launch:
  profiled_cycles: 1867  # applications
  kernel_cycles: 2844  # tables
  block_turnover_cycles: 375  # applications
sm:
  compute_capability: 86
  warps: 48
  blocks: 16
  ldst_lanes: 16  # L1 hits return 64 bytes a cycle
fetch: {miss_cycles: 315, line_cycles: 43}  # applications
units:
  fp32: {interval_cycles: 1}
  fp16: {multiplies: true}
  # Two lanes in each SM, which applications show to be idle for a seventh of the time.
  fp64: {latency_cycles: 48, interval_cycles: 74, is_shared: true}
  tensor: {latency_cycles: 32, interval_cycles: 16}  # 512 FMAs a cycle in each SM
shared:
  capacity_kib: 100
  carveouts_kib: [0, 8, 16, 32, 64, 100]
  reserved_bytes: 1024
  granule_bytes: 128
  latency_cycles: 18
l1:
  capacity_kib: 128
  latency_cycles: 29.16  # tables
l2:
  slice_kib: 128
  sets: 64
  latency_cycles: 208.5  # tables
  far_cycles: 0
  atomic_cycles: 1.31  # applications
dram:
  latency_cycles: 311  # applications
  bus_bytes: 2
  burst_beats: 16
  beats_per_clock: 4
  dual_bus: false
  banks: 16
  bank_groups: 4
  # 4 and 6, stretched by what refresh takes.
  ccd_clocks: 4.111
  ccdl_clocks: 6.166
  rrd_clocks: 12
  rcd_clocks: 24
  ras_clocks: 55
  rp_clocks: 24
  rc_clocks: 78
  cl_clocks: 24
  wl_clocks: 8
  cdlr_clocks: 13.25  # tables
  wr_clocks: 24
  rtpl_clocks: 4
