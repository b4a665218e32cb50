format_version: 1
source: fourths.cu
architecture: sm_86
parameters: {fixed: 0, n: 70656}
defines: {FIXED: $fixed}
buffers:
  values: {dtype: float32, shape: [n], fill: random}
launches:
  - {kernel: fourths, grid: [n / 512], block: [512], arguments: [values, 64]}
