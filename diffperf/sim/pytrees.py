"""Results as JAX pytrees. They are registered here, since `results/` must load without JAX."""

from diffperf.results.stack import Stack
from diffperf.support.deferred import registered

__all__ = ["Stack"]

registered(Stack)
