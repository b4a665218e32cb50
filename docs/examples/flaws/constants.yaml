format_version: 1
source: constants.cu
architecture: sm_86
parameters: {fixed: 0, n: 94208}
defines: {FIXED: $fixed}
buffers:
  values: {dtype: float32, shape: [n], fill: random}
launches:
  - {kernel: constants, grid: [n / 256], block: [256], arguments: [values]}
