# Accel-Sim's SM7_QV100
# From its gpgpusim.config and trace.config in the GCStack authors' fork of Accel-Sim,
# yonsei-hpcp/gcstack_gcscaler. It mirrors that simulator and is not fitted to a card.
# Volta has no uniform unit, so newer traces run its instructions with the integer unit's timing.
format_version: 2
clock:
  core_mhz: 1132
  network_mhz: 1132
  l2_mhz: 1132
  dram_mhz: 850
launch:
  kernel_cycles: 5000
  per_block_cycles: 0
  block_turnover_cycles: 0
  copies_warm_l2: false
sm:
  compute_capability: 70
  count: 80
  warps: 64
  blocks: 32
  registers: 65536
  register_banks: 16
  register_bank_ports: 2
  ldst_lanes: 32
  scheduler: lrr
  pipeline_cycles: 5
  zero_register_dependences: true
  wide_operands: false
  operand_reuse: false
  register_write_port: false
  accelsim_arbiters: true
  exit_waits_for_stores: true
units:
  int: {latency_cycles: 2, interval_cycles: 2}
  fp32: {latency_cycles: 2, interval_cycles: 2}
  fp64: {latency_cycles: 8, interval_cycles: 4}
  sfu: {latency_cycles: 20, interval_cycles: 8}
  branch: {latency_cycles: 4, interval_cycles: 4}
  texture: {latency_cycles: 200, interval_cycles: 4}
  tensor: {latency_cycles: 2, interval_cycles: 2}
  uniform: {latency_cycles: 2, interval_cycles: 2}
shared:
  capacity_kib: 96
  latency_cycles: 20
  carveouts_kib: [0, 8, 16, 32, 64, 96]
l1:
  capacity_kib: 128
  sets: 4
  latency_cycles: 20
  sector_cycles: 1
  mshrs: 512
  merge_limit: 8
  write_policy: through
  dirty_percent: 25
  skip_global_loads: false
  bank_priority: true
l2:
  slice_kib: 96
  sets: 32
  slices_per_channel: 2
  latency_cycles: 160
  far_cycles: 0
  mshrs: 192
  merge_limit: 4
  set_index: polynomial
  slice_index: polynomial
  flush_between_kernels: false
dram:
  ends_kernel: false
  channels: 32
  latency_cycles: 100
  bus_bytes: 16
  burst_beats: 2
  beats_per_clock: 2
  banks: 16
  bank_groups: 4
  queue_entries: 64
  return_entries: 192
  dual_bus: true
  address_map: dramid@8;00000000.00000000.00000000.00000000.0000RRRR.RRRRRRRR.RBBBCCCB.CCCSSSSS
  hashed_banks: false
  ccd_clocks: 1
  ccdl_clocks: 2
  rrd_clocks: 3
  rcd_clocks: 12
  ras_clocks: 28
  rp_clocks: 12
  rc_clocks: 40
  cl_clocks: 12
  wl_clocks: 2
  cdlr_clocks: 3
  wr_clocks: 10
  rtpl_clocks: 3
