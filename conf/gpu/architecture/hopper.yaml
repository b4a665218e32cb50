# Hopper. A value's mark says what it was fitted to: our suite on an H100, applications, or the
# tables of h200_fitted. DRAM's row timings are as long at 2,619 MHz as GA100's at 1,215.
defaults: [silicon@_here_, _self_]
clock:
  network_mhz: 31680  # so that the slices limit the rate, and not the heads of queues
  l2_mhz: 2499  # suite
launch:
  profiled_cycles: 3162  # applications
  kernel_cycles: 1282  # suite, whose launches are in a graph
  block_turnover_cycles: 510  # suite
link: {gbytes_per_s: 63}  # PCIe 5
sm: {compute_capability: 90, warps: 64, blocks: 32, barriers: 64, ldst_lanes: 32}
fetch: {miss_cycles: 230, line_cycles: 60}  # applications
units:
  fp32: {interval_cycles: 1}
  fp16: {multiplies: true}
  fp64: {latency_cycles: 8, interval_cycles: 2}
  # 2,048 FMAs a cycle in each SM, which mma.sync does not reach.
  tensor: {latency_cycles: 21, interval_cycles: 4, fp64_speedup: 2, warp_factor: 1.6}
shared:
  capacity_kib: 228
  carveouts_kib: [0, 8, 16, 32, 64, 100, 132, 164, 196, 228]
  reserved_bytes: 1024
  granule_bytes: 128
  latency_cycles: 18
l1:
  capacity_kib: 256
  latency_cycles: 28.28  # tables
  sector_cycles: 0.403  # suite
l2:
  slice_kib: 640
  sets: 320
  serves_pairs: true
  coalescing_cycles: 300  # assumed: about a round trip to L2
  write_back_percent: 45  # as the DRAM traffic of applications shows
  latency_cycles: 234.2  # suite
  atomic_cycles: 1.265  # suite
  far_cycles: 214  # tables
dram:
  latency_cycles: 247  # suite
  bus_bytes: 16
  burst_beats: 2
  beats_per_clock: 2
  dual_bus: true
  # A channel here stands for four of HBM3's pseudo-channels, which each have their own banks.
  banks: 64
  bank_groups: 16
  # 1 and 3, stretched by what refresh takes.
  ccd_clocks: 1.067
  ccdl_clocks: 3.2
  refresh_ns: 230  # assumed
  rrd_clocks: 2.75
  rcd_clocks: 39
  ras_clocks: 88
  rp_clocks: 39
  rc_clocks: 125
  cl_clocks: 39
  wl_clocks: 6
  cdlr_clocks: 23.98  # tables
  wr_clocks: 32
  rtpl_clocks: 11
