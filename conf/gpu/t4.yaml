# Tesla T4
defaults: [architecture/turing@_here_, _self_]
clock: {core_mhz: 1590, base_mhz: 585, dram_mhz: 2500}  # boost; 10 Gbit/s
sm: {count: 40}
dram:
  channels: 16  # 256 bits
  capacity_gib: 16
  # With ECC, as shipped: GDDR has no lanes for it, so each ninth transfer is of its codes.
  ccd_clocks: 4.625
  ccdl_clocks: 6.937
