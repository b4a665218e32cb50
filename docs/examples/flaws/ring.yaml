format_version: 1
source: ring.cu
architecture: sm_86
parameters: {fixed: 0, n: 47104}
defines: {FIXED: $fixed}
buffers:
  at: {dtype: uint32, shape: [n], fill: random, high: 1000}
launches:
  - {kernel: ring, grid: [n / 256], block: [256], arguments: [at, 1024]}
