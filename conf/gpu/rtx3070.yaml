# GeForce RTX 3070
defaults: [architecture/ga10x@_here_, _self_]
# At the L2 clock of the applications' fit, a warm L2 would hardly beat this card's DRAM.
clock: {core_mhz: 1725, base_mhz: 1500, dram_mhz: 3500, l2_mhz: 1431}  # boost; 14 Gbit/s
sm: {count: 46}
units: {tensor: {fp32_sum_factor: 2}}  # as on every GeForce
dram: {channels: 16, capacity_gib: 8}  # 256 bits
