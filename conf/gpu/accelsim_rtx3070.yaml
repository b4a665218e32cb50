# Accel-Sim's SM86_RTX3070
# From its gpgpusim.config and trace.config in the GCStack authors' fork of Accel-Sim,
# yonsei-hpcp/gcstack_gcscaler. It mirrors that simulator and is not fitted to a card.
format_version: 2
clock:
  core_mhz: 1500
  network_mhz: 1500
  l2_mhz: 1500
  dram_mhz: 3500.5
launch:
  kernel_cycles: 0
  per_block_cycles: 0
  block_turnover_cycles: 0
  copies_warm_l2: false
sm:
  compute_capability: 86
  count: 46
  warps: 48
  blocks: 32
  registers: 65536
  register_banks: 8
  register_bank_ports: 2
  ldst_lanes: 32
  scheduler: grro
  pipeline_cycles: 5
  zero_register_dependences: true
  wide_operands: false
  operand_reuse: false
  register_write_port: false
  accelsim_arbiters: true
  exit_waits_for_stores: true
units:
  int: {latency_cycles: 2, interval_cycles: 2}
  fp32: {latency_cycles: 2, interval_cycles: 1}
  fp64: {latency_cycles: 64, interval_cycles: 64}
  sfu: {latency_cycles: 21, interval_cycles: 8}
  branch: {latency_cycles: 4, interval_cycles: 4}
  texture: {latency_cycles: 200, interval_cycles: 4}
  tensor: {latency_cycles: 32, interval_cycles: 32}
  uniform: {latency_cycles: 4, interval_cycles: 1}
shared:
  capacity_kib: 100
  latency_cycles: 29
  carveouts_kib: [0, 8, 16, 32, 64, 100]
l1:
  capacity_kib: 128
  sets: 4
  latency_cycles: 39
  sector_cycles: 1
  mshrs: 384
  merge_limit: 48
  write_policy: through
  dirty_percent: 25
  skip_global_loads: false
  bank_priority: true
l2:
  slice_kib: 128
  sets: 64
  slices_per_channel: 2
  latency_cycles: 187
  far_cycles: 0
  mshrs: 192
  merge_limit: 4
  set_index: polynomial
  slice_index: polynomial
  flush_between_kernels: false
dram:
  ends_kernel: false
  channels: 16
  latency_cycles: 254
  bus_bytes: 2
  burst_beats: 16
  beats_per_clock: 4
  banks: 16
  bank_groups: 4
  queue_entries: 64
  return_entries: 192
  dual_bus: false
  address_map: dramid@8;00000000.00000000.00000000.00000000.0000RRRR.RRRRRRRR.RBBBCCCC.BCCSSSSS
  hashed_banks: false
  ccd_clocks: 4
  ccdl_clocks: 6
  rrd_clocks: 12
  rcd_clocks: 24
  ras_clocks: 55
  rp_clocks: 24
  rc_clocks: 78
  cl_clocks: 24
  wl_clocks: 8
  cdlr_clocks: 10
  wr_clocks: 24
  rtpl_clocks: 4
