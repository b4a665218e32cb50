defaults:
  - _self_
  - common

out: out/remedy
nvcc: null
plan: null
real: false
