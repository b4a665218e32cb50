# Accel-Sim's SM80_A100
# From its gpgpusim.config and trace.config in the GCStack authors' fork of Accel-Sim,
# yonsei-hpcp/gcstack_gcscaler. It mirrors that simulator and is not fitted to a card.
# That file leaves the unified L1 unsized. The 192 KiB and the carve-outs are the card's, from
# NVIDIA's Ampere tuning guide.
format_version: 2
clock:
  core_mhz: 1200
  network_mhz: 1200
  l2_mhz: 1200
  dram_mhz: 1215
launch:
  kernel_cycles: 0
  per_block_cycles: 0
  block_turnover_cycles: 0
  copies_warm_l2: false
sm:
  compute_capability: 80
  count: 108
  warps: 64
  blocks: 32
  registers: 65536
  register_banks: 32
  register_bank_ports: 2
  ldst_lanes: 32
  scheduler: gto
  pipeline_cycles: 5
  zero_register_dependences: true
  wide_operands: false
  operand_reuse: false
  register_write_port: false
  accelsim_arbiters: true
  exit_waits_for_stores: true
units:
  int: {latency_cycles: 4, interval_cycles: 2}
  fp32: {latency_cycles: 4, interval_cycles: 2}
  fp64: {latency_cycles: 6, interval_cycles: 4}
  sfu: {latency_cycles: 21, interval_cycles: 8}
  branch: {latency_cycles: 4, interval_cycles: 4}
  texture: {latency_cycles: 200, interval_cycles: 4}
  tensor: {latency_cycles: 1, interval_cycles: 1}
  uniform: {latency_cycles: 4, interval_cycles: 1}
shared:
  capacity_kib: 164
  latency_cycles: 29
  carveouts_kib: [0, 8, 16, 32, 64, 100, 132, 164]
l1:
  capacity_kib: 192
  sets: 4
  latency_cycles: 36
  sector_cycles: 1
  mshrs: 512
  merge_limit: 64
  write_policy: evict
  dirty_percent: 0
  skip_global_loads: false
  bank_priority: true
l2:
  slice_kib: 512
  sets: 256
  slices_per_channel: 2
  latency_cycles: 226
  far_cycles: 0
  mshrs: 192
  merge_limit: 4
  set_index: linear
  slice_index: linear
  flush_between_kernels: false
dram:
  ends_kernel: false
  channels: 40
  latency_cycles: 211
  bus_bytes: 16
  burst_beats: 2
  beats_per_clock: 2
  banks: 16
  bank_groups: 4
  queue_entries: 64
  return_entries: 192
  dual_bus: true
  address_map: dramid@8;00000000.00000000.00000000.00000000.0000RRRR.RRRRRRRR.RBBBCCCC.BCCSSSSS
  hashed_banks: false
  ccd_clocks: 1
  ccdl_clocks: 3
  rrd_clocks: 5
  rcd_clocks: 18
  ras_clocks: 41
  rp_clocks: 18
  rc_clocks: 58
  cl_clocks: 18
  wl_clocks: 3
  cdlr_clocks: 4
  wr_clocks: 15
  rtpl_clocks: 5
