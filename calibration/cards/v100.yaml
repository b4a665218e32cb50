# The emulator has no sm_70, and sm_75 differs mainly by its uniform registers.
title: Tesla V100 PCIe
base: v100
built_on: volta
architecture: sm_75
start:
  clock.core_mhz: 1380
  clock.base_mhz: 1230
  clock.network_mhz: 2760
  clock.l2_mhz: 1380
  launch.block_turnover_cycles: 300
  units.fp64.latency_cycles: 8
  l1.latency_cycles: 20
  l2.latency_cycles: 160
  dram.latency_cycles: 100
  dram.cdlr_clocks: 10
  dram.ccd_clocks: 1  # without refresh, which the fit puts in dram.bus_bytes
  dram.ccdl_clocks: 2
cut: {sm.count: 10, dram.channels: 4}
tables:
  latency: {gpu: v100}
  stream: {gpu: v100}
  fp64_incore: {gpu: v100}
fields: [units.fp64.*]
# Or the rate falls over 3% below the sheet's.
bounds: {units.fp64.interval_cycles: [4, 4.1]}
