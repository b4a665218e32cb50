# The 40 GB card differs by its DRAM clock.
title: A100 PCIe 80 GB
base: a100
built_on: ga100
architecture: sm_80
start:
  sm.scheduler: gto  # with `lrr`, the held-out rows of `roofline` are 8% too fast
  dram.capacity_gib: 80
  clock.base_mhz: 1065
  clock.dram_mhz: 1512  # 1,935 GB/s
  clock.l2_mhz: 2820  # 64 bytes a cycle from each slice
  launch.block_turnover_cycles: 300
  l2.far_cycles: 150
  l1.latency_cycles: 36
  l2.latency_cycles: 226
  dram.latency_cycles: 211
  dram.cdlr_clocks: 8
  dram.refresh_ns: 300
  dram.ccd_clocks: 1  # without refresh, which the fit puts in dram.bus_bytes
  dram.ccdl_clocks: 3
cut: {sm.count: 11, dram.channels: 4}
tables:
  latency: {gpu: a100_80}
  stream: {gpu: a100_80}
  roofline: {gpu: a100_40, dram_mhz: 1215}
  l2_sweep: {gpu: a100_80}
fields: [l2.far_cycles, clock.l2_mhz]
# Or the bus absorbs the latency of mixed reads and writes, and falls below what `triad` attains.
bounds: {dram.bus_bytes: [15, 16]}
