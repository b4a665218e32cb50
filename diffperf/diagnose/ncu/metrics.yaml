# The metrics that are read. Each key lists its spellings, best first: today's names, the names
# used before Volta, and the labels of the details page. A label names the first row that has it.
metrics:
  duration:
    [gpu__time_duration.sum, gpu__time_duration.avg, gpu__time_duration.max, gpu__time_duration,
     Duration]
  cycles:
    [gpc__cycles_elapsed.max, sm__cycles_elapsed.max, gpc__cycles_elapsed.avg,
     sm__cycles_elapsed.avg, smsp__cycles_elapsed.avg, gpc__elapsed_cycles_max,
     sm__elapsed_cycles_avg, Elapsed Cycles, Cycles]
  clock:
    [gpc__cycles_elapsed.avg.per_second, sm__cycles_elapsed.avg.per_second, gpc__frequency,
     SM Frequency]
  # Half the rate of a pin, with every kind of DRAM.
  dram_clock: [dram__cycles_elapsed.avg.per_second, dram__frequency, DRAM Frequency, Memory Frequency]

  sm_active_cycles: [sm__cycles_active.avg, SM Active Cycles, Average SM Active Cycles]
  scheduler_active_cycles: [smsp__cycles_active.avg, Average SMSP Active Cycles]
  issued_per_scheduler:
    [smsp__inst_issued.avg, smsp__inst_issued_avg, Avg. Issued Instructions Per Scheduler]
  issuing_pct:
    [smsp__issue_active.avg.pct_of_peak_sustained_active, smsp__issue_active.avg.pct,
     smsp__issue_active_per_active_cycle_pct, One or More Eligible]
  instructions:
    [smsp__inst_executed.sum, sm__inst_executed.sum, smsp__inst_executed_sum,
     Executed Instructions]
  opcodes: [sass__inst_executed_per_opcode, Executed Warp-Level Instructions By Basic SASS Opcode]
  threads_per_instruction:
    [smsp__thread_inst_executed_per_inst_executed.ratio,
     smsp__thread_inst_executed_per_inst_executed, Avg. Active Threads Per Warp]

  warps_per_scheduler:
    [smsp__warps_active.avg.per_cycle_active, smsp__active_warps_avg_per_active_cycle,
     Active Warps Per Scheduler]
  eligible_per_scheduler:
    [smsp__warps_eligible.avg.per_cycle_active, smsp__eligible_warps_avg_per_active_cycle,
     Eligible Warps Per Scheduler]
  slots_per_scheduler:
    [smsp__warps_active.avg.peak_sustained, device__attribute_max_warps_per_scheduler,
     GPU Maximum Warps Per Scheduler]
  occupancy_pct:
    [sm__warps_active.avg.pct_of_peak_sustained_active, sm__active_warps_avg_per_active_cycle_pct,
     Achieved Occupancy]
  possible_occupancy_pct: [sm__maximum_warps_per_active_cycle_pct, Theoretical Occupancy]
  blocks_by_registers: [launch__occupancy_limit_registers, Block Limit Registers]
  blocks_by_shared_memory: [launch__occupancy_limit_shared_mem, Block Limit Shared Mem]
  blocks_by_warps: [launch__occupancy_limit_warps, Block Limit Warps]
  blocks_by_block_slots: [launch__occupancy_limit_blocks, Block Limit SM]
  blocks_by_barriers: [launch__occupancy_limit_barriers, Block Limit Barriers]
  blocks: [launch__grid_size, Grid Size]
  waves: [launch__waves_per_multiprocessor, Waves Per SM]
  sms: [launch__sm_count, device__attribute_multiprocessor_count, "# SMs"]

  warp_cycles_per_issue:
    [smsp__average_warp_latency_per_inst_issued.ratio, smsp__warp_cycles_per_issue_active,
     Warp Cycles Per Issued Instruction]
  warp_cycles: [smsp__average_warp_latency.ratio]
  samples: [smsp__pcsamp_sample_count]

  load_requests: [l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum]
  load_sectors: [l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum]
  store_requests: [l1tex__t_requests_pipe_lsu_mem_global_op_st.sum]
  store_sectors: [l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum]
  load_sector_use_pct: [smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct]
  store_sector_use_pct: [smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct]
  load_sector_bytes:
    [smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.ratio,
     Average Bytes Per Sector For Global Loads]
  store_sector_bytes:
    [smsp__sass_average_data_bytes_per_sector_mem_global_op_st.ratio,
     Average Bytes Per Sector For Global Stores]
  ideal_sectors:
    [memory_l2_theoretical_sectors_global_ideal, memory_l2_sectors_global_ideal,
     L2 Theoretical Sectors Global Ideal, L2 Sectors Global Ideal]
  excess_sectors:
    [derived__memory_l2_theoretical_sectors_global_excessive,
     derived__memory_l2_sectors_global_excessive, L2 Theoretical Sectors Global Excessive,
     L2 Sectors Global Excessive]
  l1_load_hits: [l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum]
  l2_load_hits: [lts__t_sectors_srcunit_tex_op_read_lookup_hit.sum]
  l2_load_misses: [lts__t_sectors_srcunit_tex_op_read_lookup_miss.sum]
  local_loads: [smsp__sass_inst_executed_op_local_ld.sum, sass__inst_executed_local_loads]
  local_stores: [smsp__sass_inst_executed_op_local_st.sum, sass__inst_executed_local_stores]
  dram_pct:
    [gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed,
     dram__throughput.avg.pct_of_peak_sustained_elapsed, DRAM Throughput, SOL DRAM, SOL FB]
  memory_pct:
    [gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed, Memory Throughput,
     "Memory [%]", SOL Memory]
  compute_pct:
    [sm__throughput.avg.pct_of_peak_sustained_elapsed, Compute (SM) Throughput, "Compute (SM) [%]",
     "SM [%]", SOL SM]
  l2_pct: [lts__throughput.avg.pct_of_peak_sustained_elapsed, L2 Cache Throughput, SOL L2 Cache, SOL L2]
  l1_pct:
    [l1tex__throughput.avg.pct_of_peak_sustained_active, L1/TEX Cache Throughput, SOL L1/TEX Cache,
     SOL TEX]
  dram_bytes_per_s: [dram__bytes.sum.per_second, dram__bytes_per_sec]
  int_pct:
    [sm__pipe_alu_cycles_active.avg.pct_of_peak_sustained_elapsed, "SM: Pipe Alu Cycles Active",
     "SOL SM: Pipe Alu Cycles Active"]
  fp32_pct:
    [sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_elapsed, "SM: Pipe Fma Cycles Active",
     "SOL SM: Pipe Fma Cycles Active"]
  sfu_pct:
    [sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_elapsed, "SM: Inst Executed Pipe Xu",
     "SOL SM: Inst Executed Pipe Xu"]
  tensor_pct:
    [sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed, "SM: Pipe Tensor Cycles Active",
     "SOL SM: Pipe Tensor Cycles Active"]
  fadd_per_cycle: [smsp__sass_thread_inst_executed_op_fadd_pred_on.sum.per_cycle_elapsed]
  fmul_per_cycle: [smsp__sass_thread_inst_executed_op_fmul_pred_on.sum.per_cycle_elapsed]
  ffma_per_cycle: [smsp__sass_thread_inst_executed_op_ffma_pred_on.sum.per_cycle_elapsed]
  dadd_per_cycle: [smsp__sass_thread_inst_executed_op_dadd_pred_on.sum.per_cycle_elapsed]
  dmul_per_cycle: [smsp__sass_thread_inst_executed_op_dmul_pred_on.sum.per_cycle_elapsed]
  dfma_per_cycle: [smsp__sass_thread_inst_executed_op_dfma_pred_on.sum.per_cycle_elapsed]
  fp64_pct:
    [sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_active,
     sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed, "SM: Pipe Fp64 Cycles Active",
     "SOL SM: Pipe Fp64 Cycles Active"]

  ideal_wavefronts:
    [memory_l1_wavefronts_shared_ideal, memory_l1_sectors_shared_ideal, L1 Wavefronts Shared Ideal,
     L1 Sectors Shared Ideal]
  excess_wavefronts:
    [derived__memory_l1_wavefronts_shared_excessive, derived__memory_l1_sectors_shared_excessive,
     L1 Wavefronts Shared Excessive, L1 Sectors Shared Excessive]
  shared_wavefronts: [l1tex__data_pipe_lsu_wavefronts_mem_shared.sum]
  bank_conflicts: [l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum]

# Each family of stall metrics has its own unit, so a launch keeps them apart. The group is the
# reason. Labels are matched in lower case.
stalls:
  per_issue:
    - smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio
    - stall (?!.*sampl)([a-z ]+)
    - (selected)
  per_issue_old: ['smsp__warp_cycles_per_issue_stall_(\w+)']
  percent: ['smsp__warp_issue_stalled_(\w+)_per_warp_active\.pct']
  per_warp: ['smsp__average_warp_latency_issue_stalled_(\w+)\.ratio']
  samples: ['smsp__pcsamp_(?:warps_issue_stalled|warp_stall)_(\w+)(?<!_not_issued)']

reason_spellings: {no_instructions: no_instruction, warpgroup_arrive: gmma}

# The default details page has no stall metrics, but its rules quote the largest. These words of
# a rule tell the reason, and its share goes to the family `rules`.
rule_reasons:
  barrier: at a CTA barrier
  branch_resolving: branch target
  dispatch_stall: dispatch stall
  drain: after EXIT
  gmma: WARPGROUP
  imc_miss: immediate constant cache
  lg_throttle: queue for local and global
  long_scoreboard: dependency on a L1TEX
  math_pipe_throttle: execution pipe
  membar: memory barrier
  mio_throttle: MIO (memory input/output) instruction queue
  misc: miscellaneous
  no_instruction: fetch an instruction
  not_selected: micro scheduler
  short_scoreboard: dependency on a MIO
  sleeping: sleep state
  tex_throttle: queue for texture
  wait: fixed latency
