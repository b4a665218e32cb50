# L40
defaults: [architecture/ada@_here_, _self_]
clock: {core_mhz: 2490, base_mhz: 735, dram_mhz: 4500}  # boost; 18 Gbit/s
sm: {count: 142}
units: {tensor: {interval_cycles: 32}}  # half the rate of the L40S
dram:
  channels: 24  # 384 bits
  capacity_gib: 48
  # With ECC, as shipped: GDDR has no lanes for it, so each ninth transfer is of its codes.
  ccd_clocks: 4.625
  ccdl_clocks: 6.937
