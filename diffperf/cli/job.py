"""One run of a verb: its settings as plain values, and the GPU and folder that they name."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diffperf.support.errors import InputError

if TYPE_CHECKING:
    from diffperf.gpu import Gpu


@dataclass(frozen=True)
class Job:
    paths: list[Path]
    settings: Mapping[str, Any]  # the composed config
    typed_keys: set[str]
    out: Path
    gpu_config: str | None = None  # what Hydra chose in the group `gpu`
    arguments: Sequence[str] = ()  # for the user's program

    @property
    def progress(self) -> bool:
        return sys.stderr.isatty()

    def given(self, *keys: str) -> dict[str, Any]:
        """Those of the settings that are not null; the library has the others' defaults."""
        return {key: self.settings[key] for key in keys if self.settings[key] is not None}

    def fields(self, root: str) -> dict[str, Any]:
        """What the config holds under `gpu`, `grid`, `random` or `bounds`, by dotted key."""
        tree = self.settings.get(root) or {}
        if not isinstance(tree, Mapping):
            raise InputError(f"{root} must hold GPU fields, as in {root}.sm.count")
        return _dotted(tree)

    def gpu_overrides(self) -> dict[str, Any]:
        """The `gpu.KEY=VALUE` settings that the user typed."""
        return {k: v for k, v in self.fields("gpu").items() if f"gpu.{k}" in self.typed_keys}

    def gpu(self) -> "Gpu":
        # This imports the engine, which some verbs do without.
        from diffperf.gpu.storage import composed_gpu, load_gpu

        values, typed = self.fields("gpu"), self.gpu_overrides()
        if self.settings["gpu_file"] is None:
            return self.in_conditions(composed_gpu(self.gpu_config, values, typed.keys()))
        has_preset = values.pop("format_version", None) is not None
        path = Path(str(self.settings["gpu_file"]))
        return self.in_conditions(load_gpu(path, typed if has_preset else values))

    def in_conditions(self, gpu: "Gpu") -> "Gpu":
        """With `profiled=true` applied."""
        from diffperf.gpu.profiling import under_profiler

        if not isinstance(profiled := self.settings.get("profiled", False), bool):
            raise InputError(f"profiled must be true or false, not {profiled}")
        return under_profiler(gpu, self.gpu_overrides().keys()) if profiled else gpu


def _dotted(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        flat |= _dotted(value, f"{key}.") if isinstance(value, Mapping) and value else {key: value}
    return flat


def check_out(out: Path) -> None:
    """Refuse a folder that cannot be written, without making it: a failed run leaves nothing."""
    try:
        existing = next(each for each in (out, *out.parents) if each.is_symlink() or each.exists())
        with tempfile.TemporaryDirectory(dir=existing) as trial:
            for name in out.relative_to(existing).parts:
                (Path(trial) / name).mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"out={out} cannot be written: {error.strerror}") from None
