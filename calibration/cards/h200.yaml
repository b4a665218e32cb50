# Hopper with six stacks of HBM, as in the H200 and the GH200. The tables under both names level
# off near 3.9 TB/s, so they are taken to share the GH200's 4,023 GB/s.
title: "H200 with a GH200's memory: 4.0 TB/s, where an H200 has 4.8"
base: h200
built_on: hopper
architecture: sm_90
start:
  dram.capacity_gib: 96
  clock.dram_mhz: 2619
  clock.l2_mhz: 3000
  launch.kernel_cycles: 2500
  launch.block_turnover_cycles: 300
  l2.far_cycles: 150
  l2.coalescing_cycles: 100  # with the 300 of `h200`, the fit ends at 6.7% on the held-out rows
  l1.latency_cycles: 36
  l2.latency_cycles: 226
  dram.latency_cycles: 211
  dram.cdlr_clocks: 40
  dram.write_batches: 1  # the turns stand for the reads' wait behind a batch, which the model lacks
  dram.ccd_clocks: 1  # without refresh, which the fit puts in dram.bus_bytes
  dram.ccdl_clocks: 3
cut: {sm.count: 11, dram.channels: 4}
tables:
  latency: {gpu: gh200}
  stream: {gpu: gh200}
  roofline: {gpu: h200}
  l2_sweep: {gpu: h200}
  small_kernels: {gpu: h200}
fields: [l2.far_cycles, clock.l2_mhz, launch.kernel_cycles]
# Or the bus absorbs the latency of mixed reads and writes, and falls below what `init` attains.
bounds: {dram.bus_bytes: [15, 16]}
