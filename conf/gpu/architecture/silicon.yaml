# What all real cards share here. docs/cards.md says how each line differs from Accel-Sim.
format_version: 2
launch:
  per_block_cycles: 0
  dispatch_cycles: 1
  copies_warm_l2: true
link:
  gbytes_per_s: 31.5  # PCIe 4, with 16 lanes
sm:
  accelsim_arbiters: false
  registers: 65536
  register_granule: 256
  register_files: 4
  # Two banks in a sub-core, each with one read a cycle (Jia et al., "Dissecting the NVIDIA Volta
  # GPU Architecture via Microbenchmarking", 2018, which also has the units' latencies).
  register_banks: 8
  register_bank_ports: 1
  register_write_port: true
  operand_reuse: true
  wide_operands: true
  scheduler: lrr
  pipeline_cycles: 0
  zero_register_dependences: false
  exit_waits_for_stores: false
  atomics_hold_warp: false
  control_bits: true
  real_pipes: true
  taken_branch_cycles: 5
  barrier_cycles: 6
  arrival_cycles: 2
  fence_cycles: 186
  block_fence_cycles: 53
fetch:
  miss_cycles: 380
  line_cycles: 35
constants:
  miss_cycles: 100
units:
  int: {latency_cycles: 4, interval_cycles: 2}
  fp32: {latency_cycles: 4}
  sfu: {latency_cycles: 17, interval_cycles: 8}
  branch: {latency_cycles: 4, interval_cycles: 4}
  texture: {latency_cycles: 200, interval_cycles: 4}
  tensor: {by_shape: true}  # an architecture gives the times of HMMA.16816 with FP16 sums
  uniform: {latency_cycles: 4, interval_cycles: 2}
shared:
  wide_phases: true
# A latency-bound stream shows no limit on misses in flight, so none is set within reach.
l1:
  sets: 4
  sector_cycles: 0.5  # 64 bytes a cycle to each SM
  store_cycles: 1.5
  mshrs: 2048
  merge_limit: 255
  write_policy: through
  dirty_percent: 0
  skip_global_loads: false
  bank_priority: false
  word_banks: true
  prefetcher: none
l2:
  slices_per_channel: 2
  mshrs: 1024
  merge_limit: 255
  atomic_cycles: 1.2
  fetches_pairs: true
  packs_stores: true
  set_index: random
  slice_index: random
  replacement: lru
  flush_between_kernels: false
dram:
  ends_kernel: true
  queue_entries: 256
  return_entries: 768
  hashed_banks: true
  write_batches: 4
  # A slice holds 512 bytes in a row, as the times of atomics on few lines show.
  address_map: dramid@9;00000000.00000000.00000000.00000000.0000RRRR.RRRRRRRR.RBBBCCBC.CCCSSSSS
