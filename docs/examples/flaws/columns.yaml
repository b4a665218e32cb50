format_version: 1
source: columns.cu
architecture: sm_86
parameters: {fixed: 0, n: 5888}
defines: {FIXED: $fixed}
buffers:
  matrix: {dtype: float32, shape: [64, n], fill: random}
  sums: {dtype: float32, shape: [n]}
launches:
  - {kernel: columns, grid: [n / 128], block: [128], arguments: [matrix, sums, 64, n]}
