"""The devices that JAX would use, and a batch that is spread over them."""

import functools
import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from diffperf.support.deferred import is_imported, jax

Spec = tuple[str | None, ...]  # for each leading axis, the devices along which it is split
_AXIS = "devices"
SPLIT: Spec = (_AXIS,)
SHARED: Spec = ()  # a copy on each


def on_cpu() -> bool:
    return _is_plain() or jax.default_backend() == "cpu"


def device_count() -> int:
    return 1 if _is_plain() else jax.local_device_count()


def _is_plain() -> bool:
    """Whether JAX, which is slow to import, could only find one CPU."""
    return not is_imported() and not _may_find_more()


@functools.cache
def _may_find_more() -> bool:
    if "JAX_NUM_CPU_DEVICES" in os.environ or "device_count" in os.environ.get("XLA_FLAGS", ""):
        return True
    if platforms := os.environ.get("JAX_PLATFORMS") or os.environ.get("JAX_PLATFORM_NAME"):
        return platforms != "cpu"
    plugins = map(find_spec, ("jax_plugins", "libtpu"))
    return "PJRT_NAMES_AND_LIBRARY_PATHS" in os.environ or any(plugins)


@functools.cache
def _mesh() -> "jax.sharding.Mesh":
    return jax.sharding.Mesh(np.array(jax.local_devices()), (_AXIS,))


def sharding(spec: Spec) -> "jax.NamedSharding":
    return jax.NamedSharding(_mesh(), jax.P(*spec))


def on_each_device(function: Callable[..., Any], specs: Sequence[Spec]) -> Callable[..., Any]:
    """Each device runs `function` on its share, and never waits for another."""
    inputs = tuple(jax.P(*spec) for spec in specs)
    return jax.shard_map(
        function, mesh=_mesh(), in_specs=inputs, out_specs=jax.P(*SPLIT), check_vma=False
    )
