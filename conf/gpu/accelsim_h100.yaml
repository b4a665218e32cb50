# Accel-Sim's SM80_A100, with an H100's sizes and clocks
# The commented values are from NVIDIA's H100 specifications and Hopper tuning guide, and the rest
# are those of accelsim_a100. Nothing is fitted to a card.
format_version: 2
clock:
  core_mhz: 1980  # boost clock
  network_mhz: 1980  # follows the core, as in accelsim_a100
  l2_mhz: 1980  # follows the core, as in accelsim_a100
  dram_mhz: 2617  # 3.35 TB/s over a 5,120-bit double-data-rate bus
launch:
  kernel_cycles: 0
  per_block_cycles: 0
  block_turnover_cycles: 0
  copies_warm_l2: false
sm:
  compute_capability: 90
  count: 132  # data sheet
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
  fp32: {latency_cycles: 4, interval_cycles: 1}  # 128 lanes per SM
  fp64: {latency_cycles: 6, interval_cycles: 2}  # 64 lanes per SM
  sfu: {latency_cycles: 21, interval_cycles: 8}
  branch: {latency_cycles: 4, interval_cycles: 4}
  texture: {latency_cycles: 200, interval_cycles: 4}
  tensor: {latency_cycles: 1, interval_cycles: 1}
  uniform: {latency_cycles: 4, interval_cycles: 1}
shared:
  capacity_kib: 228  # tuning guide
  latency_cycles: 29
  carveouts_kib: [0, 8, 16, 32, 64, 100, 132, 164, 196, 228]  # tuning guide
l1:
  capacity_kib: 256  # tuning guide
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
  slice_kib: 640  # 50 MB in 80 slices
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
  # From here on, as many nanoseconds as in accelsim_a100.
  rrd_clocks: 11
  rcd_clocks: 39
  ras_clocks: 88
  rp_clocks: 39
  rc_clocks: 125
  cl_clocks: 39
  wl_clocks: 6
  cdlr_clocks: 9
  wr_clocks: 32
  rtpl_clocks: 11
