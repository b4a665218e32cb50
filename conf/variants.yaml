defaults:
  - _self_
  - common

out: out/variants
defines: {}
parameters: {}
gpus: null
kernel: null
nvcc: null
exact: false
quick: false
