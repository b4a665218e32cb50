format_version: 1
source: one_total.cu
architecture: sm_86
parameters: {fixed: 0, n: 23552}
defines: {FIXED: $fixed}
buffers:
  values: {dtype: float32, shape: [n], fill: random}
  total: {dtype: float32, shape: [1]}
launches:
  - {kernel: one_total, grid: [n / 256], block: [256], arguments: [values, total]}
