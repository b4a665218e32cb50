title: A40
base: a10
built_on: ga10x
architecture: sm_86
start:
  sm.scheduler: gto  # with `lrr`, the held-out error is 2.6%
  dram.capacity_gib: 48
  sm.count: 84
  clock.core_mhz: 1740
  clock.base_mhz: 1305
  clock.dram_mhz: 3625  # 696 GB/s
  clock.l2_mhz: 1740
  launch.kernel_cycles: 2500
  launch.block_turnover_cycles: 300
  l1.latency_cycles: 39
  l2.latency_cycles: 187
  dram.latency_cycles: 254
  dram.cdlr_clocks: 10
  dram.ccd_clocks: 4  # without refresh, which the fit puts in dram.bus_bytes
  dram.ccdl_clocks: 6
cut: {sm.count: 14, dram.channels: 4}
tables:
  latency: {gpu: a40}
  stream: {gpu: a40}
  roofline: {gpu: a40}
  l1_sweep: {gpu: a40}
  small_kernels: {gpu: a40}
fields: [clock.l2_mhz, launch.kernel_cycles]
