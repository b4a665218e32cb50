"""A compiler from JAX programs of small arrays to one function of SIMD machine code.

XLA's CPU runtime starts a kernel for every few operations. The simulator's step has thousands of
them, on arrays of a few vectors each, so it would spend most of its time between kernels.
"""

# As the `named_scope` of a `cond` on `mask.any()`, a promise: its branch changes only the lanes of
# the mask, and reads no others. A vector of lanes with none of those is then skipped.
LANES_APART = "lanes apart"
# As the `named_scope` of `jnp.zeros`: any values will do, so its memory is left as it is.
UNWRITTEN = "unwritten"
