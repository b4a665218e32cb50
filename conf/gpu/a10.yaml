# A10
defaults: [architecture/ga10x@_here_, _self_]
clock: {core_mhz: 1695, base_mhz: 885, dram_mhz: 3125}  # boost; 12.5 Gbit/s
sm: {count: 72}
dram:
  channels: 24  # 384 bits
  capacity_gib: 24
  # With ECC, as shipped: GDDR has no lanes for it, so each ninth transfer is of its codes.
  ccd_clocks: 4.625
  ccdl_clocks: 6.937
