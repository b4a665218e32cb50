# Volta. Marked values are fitted to the tables of v100_fitted;
# DRAM's timings are Accel-Sim's for HBM2.
defaults: [silicon@_here_, _self_]
clock: {network_mhz: 3060, l2_mhz: 1530}  # assumed: twice the core's clock, and the core's
launch:
  kernel_cycles: 2500  # assumed
  block_turnover_cycles: 341.9  # tables
link: {gbytes_per_s: 15.75}  # PCIe 3
sm: {compute_capability: 70, warps: 64, blocks: 32, ldst_lanes: 32}
units:
  fp32: {interval_cycles: 2}
  fp64: {latency_cycles: 8.553, interval_cycles: 4}  # the latency is fitted
  tensor: {latency_cycles: 32, interval_cycles: 16}  # 512 FMAs a cycle in each SM
  uniform: {interval_cycles: 2}  # there is no such unit, so newer traces get the integer unit's
shared:
  capacity_kib: 96
  carveouts_kib: [0, 8, 16, 32, 64, 96]
  reserved_bytes: 0
  granule_bytes: 256
  latency_cycles: 20
l1:
  capacity_kib: 128
  latency_cycles: 23.99  # tables
l2:
  slice_kib: 96
  sets: 48
  latency_cycles: 173.6  # tables
  far_cycles: 0
dram:
  latency_cycles: 158.1  # tables
  bus_bytes: 16
  burst_beats: 2
  beats_per_clock: 2
  dual_bus: true
  banks: 16
  bank_groups: 4
  # As in Accel-Sim: no measurement of this card shows the later ones' stripes or batches.
  address_map: dramid@8;00000000.00000000.00000000.00000000.0000RRRR.RRRRRRRR.RBBBCCCB.CCCSSSSS
  write_batches: 1
  # 1 and 2, stretched by what refresh takes.
  ccd_clocks: 1.055
  ccdl_clocks: 2.109
  refresh_ns: 300  # chosen with the tables in view
  rrd_clocks: 3
  rcd_clocks: 12
  ras_clocks: 28
  rp_clocks: 12
  rc_clocks: 40
  cl_clocks: 12
  wl_clocks: 2
  cdlr_clocks: 0  # tables
  wr_clocks: 10
  rtpl_clocks: 3
