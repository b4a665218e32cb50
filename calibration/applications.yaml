# For fit_applications.py: each architecture's cards and folds, and the fields to fit with their starts.
# The starts are those of the microbenchmarks, so that no fold's prior has seen the other.
ga100:
  cards: [a100]
  folds: 4  # half of one card's programs determine seven fields too poorly
  # As shares of the start. The short kernels of a fit would trade these for latency.
  bounds: {clock.l2_mhz: [0.75, 1.25], launch.block_turnover_cycles: [0.6, 1.4]}
  start:
    launch.profiled_cycles: 2400
    launch.block_turnover_cycles: 273.6
    clock.l2_mhz: 2230
    fetch.miss_cycles: 380
    fetch.line_cycles: 35
    l2.atomic_cycles: 1.265
    dram.latency_cycles: 179
ga10x:
  cards: [rtx3080, a10]
  folds: 2
  start:
    launch.profiled_cycles: 2100
    launch.block_turnover_cycles: 299.2
    clock.l2_mhz: 1627
    fetch.miss_cycles: 380
    fetch.line_cycles: 35
    l2.atomic_cycles: 1.2
    dram.latency_cycles: 259.7
# Its other fields are fitted to measurements/h100.csv, which was timed with warm code.
hopper:
  cards: [h100]
  folds: 2
  start:
    launch.profiled_cycles: 3000
    fetch.miss_cycles: 380
    fetch.line_cycles: 35
