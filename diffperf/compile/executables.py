"""Compile a function once for each shape, and keep the machine code on disk.

JAX's own persistent cache is keyed by the traced program, and tracing ours takes longer
than most runs. The key here is the source code instead.
"""

import functools
import os
import pickle
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from diffperf.compile.devices import SPLIT, Spec, on_cpu, on_each_device, sharding
from diffperf.compile.entries import entry_for, read_entry, write_entry
from diffperf.compile.host import host
from diffperf.compile.interpreter import Steps, flattened, interpreted
from diffperf.compile.native.function import Function, MachineCode
from diffperf.compile.native.graph import UnsupportedError
from diffperf.support import trees
from diffperf.support.deferred import is_imported, jax
from diffperf.support.errors import InputError, ModelWarning
from diffperf.support.sources import source_digest

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": True,  # no value is ever NaN
    "xla_disable_hlo_passes": "cse_barrier_expander",  # keeps the barriers of `engine.arrays.once`
}
_compiling = threading.Lock()
_Executable = Callable[[list[Any], tuple], Any]  # of the arguments, as leaves and as they are
_Compiled = tuple[_Executable, Callable[[], Any]]


class SlowCodeWarning(ModelWarning):
    """A function that `native` or NumPy should have run goes through XLA."""


def wants_xla() -> bool:
    chosen = os.environ.get("DIFFPERF_BACKEND", "").lower()
    if chosen not in ("", "xla"):
        raise InputError(f"DIFFPERF_BACKEND is {chosen}, but must be xla or not be set")
    return bool(chosen)


def prefers_native() -> bool:
    """Whether all work goes to `native` and NumPy, as on a CPU unless XLA is asked for."""
    return not wants_xla() and on_cpu()


class Cached:
    """A jitted function whose executables outlive the process. On tracers it is merely jitted."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        package: str,
        donated: tuple[int, ...] = (),
        specs: tuple[Spec, ...] | None = None,
    ) -> None:
        """`package` defines the function, and `name` tells all else that its code depends on.

        With `specs`, one for each argument, it runs on every local device.
        """
        self._name, self._function, self._package = name, function, package
        self._donated, self._specs, self._is_spread = donated, specs or (), specs is not None
        self._executables: dict[tuple, _Executable] = {}

    def __call__(self, *arguments: Any) -> Any:
        leaves = trees.leaves(arguments)
        if not is_imported():
            return self._executable(leaves, arguments)(leaves, arguments)
        with jax.enable_x64(False):  # whatever the caller's other JAX code has chosen
            tracer = jax.core.Tracer
            if any(isinstance(leaf, tracer) for leaf in leaves):
                return self._traceable(*arguments)
            return self._executable(leaves, arguments)(leaves, arguments)

    @functools.cached_property
    def _traceable(self) -> Any:
        return jax.jit(self._spread)

    @property
    def _spread(self) -> Callable[..., Any]:
        return on_each_device(self._function, self._specs) if self._is_spread else self._function

    def _environment(self) -> tuple:
        """Everything besides shapes and the source that the code depends on."""
        return _xla(), jax.local_device_count() if self._is_spread else 1

    def _executable(self, leaves: list[Any], arguments: tuple) -> _Executable:
        shapes = tuple(map(attrgetter("shape", "dtype"), leaves))
        if known := self._executables.get(shapes):
            return known
        with _compiling:
            if shapes not in self._executables:
                self._executables[shapes] = self._load_or_compile(shapes, arguments)
        return self._executables[shapes]

    def _load_or_compile(self, shapes: tuple, arguments: tuple) -> _Executable:
        entry = entry_for((self._name, shapes, source_digest(self._package), self._environment()))
        if stored := read_entry(entry):
            with suppress(Exception):  # whatever is wrong with it, compiling again puts it right
                return self._load(pickle.loads(stored))
        with jax.enable_x64(False):
            executable, code = self._compile(arguments)
        with suppress(jax.errors.JaxRuntimeError):  # XLA cannot save all code
            write_entry(entry, pickle.dumps(code()))
        return executable

    def _compile(self, arguments: tuple) -> _Compiled:
        """Also returns a function that gives what `_load` needs."""
        from jax.experimental.serialize_executable import serialize

        options: dict[str, Any] = {"compiler_options": _CPU_OPTIONS if on_cpu() else {}}
        if self._is_spread:
            options["in_shardings"] = tuple(map(sharding, self._specs))
            options["out_shardings"] = sharding(SPLIT)
        jitted = jax.jit(self._spread, donate_argnums=self._donated, **options)
        executable = jitted.lower(*arguments).compile()
        return functools.partial(_whole, executable), lambda: serialize(executable)

    def _load(self, code: Any) -> _Executable:
        from jax.experimental.serialize_executable import deserialize_and_load

        payload, inputs, outputs = code
        devices = jax.local_devices()[: None if self._is_spread else 1]
        executable = deserialize_and_load(payload, inputs, outputs, execution_devices=devices)
        return functools.partial(_whole, executable)


def _whole(executable: Callable[..., Any], _leaves: list[Any], arguments: tuple) -> Any:
    return executable(*arguments)


class _WithoutXla(Cached):
    """For the CPU, by other means. Where those fail, XLA takes over with a warning."""

    _slower = ""  # what then is
    fell_back = False
    _remedy = "Please report this."

    def _translate(self, program: "ClosedJaxpr", arguments: tuple) -> Any:
        raise NotImplementedError

    def _callable(self, code: Any) -> Callable[[list[Any]], list[np.ndarray]]:
        raise NotImplementedError

    def _compile(self, arguments: tuple) -> _Compiled:
        traced = self._traceable.trace(*arguments)
        try:
            places = traced.out_tree.unflatten(range(traced.out_tree.num_leaves))
            code = self._translate(traced.jaxpr, arguments), places
            return self._load(code), lambda: code
        except UnsupportedError as error:
            reason = f"does not know {error}"
        except Exception as error:  # whatever it is, XLA gives the same results
            reason = f"failed with {type(error).__name__}: {str(error)[:200]}"
        self._warn(reason)
        executable, xla_code = super()._compile(arguments)
        return executable, lambda: (reason, {_xla(): xla_code()})

    def _load(self, code: Any) -> _Executable:
        if isinstance(code[0], str):
            executable = super()._load(code[1][_xla()])
            self._warn(code[0])
            return executable
        function, filled = self._callable(code[0]), trees.filler(code[1])
        return lambda leaves, _: filled(function(leaves))

    def _warn(self, reason: str) -> None:
        self.fell_back = True
        warnings.warn(
            f"{self._slower}: with JAX {jax.__version__}, diffperf's CPU compiler {reason}."
            f" {self._remedy}",
            SlowCodeWarning,
            stacklevel=1,
        )


class Native(_WithoutXla):
    """Through `native`, for a loop of small arrays."""

    _slower = "The simulator will be several times slower"

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        package: str,
        donated: tuple[int, ...] = (),
        remedy: str = _WithoutXla._remedy,
    ) -> None:
        super().__init__(name, function, package, donated)
        self._remedy = remedy

    def _environment(self) -> tuple:
        return host()

    def _translate(self, program: "ClosedJaxpr", arguments: tuple) -> MachineCode:
        from diffperf.compile.native.compiling import compile_program

        given = [
            number in self._donated
            for number, argument in enumerate(arguments)
            for _ in jax.tree.leaves(argument)
        ]
        return compile_program(program, given)

    def _callable(self, code: MachineCode) -> Function:
        return Function(code)


class Interpreted(_WithoutXla):
    """Through NumPy, for a long function, which XLA would take a minute to compile."""

    _slower = "The scaler will be slow to start"

    def _environment(self) -> tuple:
        return "NumPy", np.__version__

    def _translate(self, program: "ClosedJaxpr", arguments: tuple) -> Steps:
        return flattened(program)

    def _callable(self, code: Steps) -> Callable[[list[Any]], list[np.ndarray]]:
        return interpreted(code)


@functools.cache
def _xla() -> str:
    import jaxlib

    device, vectors = jax.local_devices()[0], np.show_config(mode="dicts").get("SIMD Extensions")
    versions = jax.__version__, jaxlib.__version__, device.client.platform_version
    return repr((versions, device.device_kind, vectors))
