format_version: 1
source: bytes.cu
architecture: sm_86
parameters: {fixed: 0, n: 753664}
defines: {FIXED: $fixed}
buffers:
  in: {dtype: uint8, shape: [n], fill: random, high: 200}
  out: {dtype: uint8, shape: [n]}
launches:
  - {kernel: bytes, grid: [n / 256 / (1 + 3 * fixed)], block: [256], arguments: [in, out]}
