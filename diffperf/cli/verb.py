"""What a verb declares, and its help text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from diffperf.support.outputs import Kind
from diffperf.support.resources import DEFAULT_PRESET, preset_title, presets

if TYPE_CHECKING:
    from diffperf.cli.job import Job

COMMON_OPTIONS = {
    "gpu=NAME": f"one of the presets below (default {DEFAULT_PRESET})",
    "gpu_file=PATH": "a diffperf YAML, an Accel-Sim config, or a folder with its two files",
    "gpu.KEY=VALUE": "change one field of either, as in gpu.sm.count=23",
    "profiled=true": "as under Nsight Compute: base clocks, and empty caches at each launch",
    "out=DIR": "where results go (default out/VERB)",
    "report=false": "skip everything that scripts do not need",
}
_REPORT_OPTIONS = {"figures=pdf": "also export the figures of report.html, as pdf or svg"}
_HYDRA_FLAGS = {
    "--cfg job": "print the settings, every GPU field included, and run nothing",
    "--multirun": "a job for each combination of key=a,b,c, in out/0, out/1, ...",
    "--hydra-help": "Hydra's other flags",
}


@dataclass(frozen=True)
class Verb:
    """A subcommand. Its defaults are in `conf/NAME.yaml`; its module imports JAX only in `run`."""

    name: str
    paths: str  # as the usage line shows them
    summary: str
    details: str
    options: Mapping[str, str]  # `key=VALUE`, and its meaning
    examples: tuple[str, ...]
    run: Callable[["Job"], int | None]  # it may return the status of a program of the user's
    has_report: bool = True  # it writes a result.json, from which report.html is made
    makes: Kind = Kind.RESULT
    # Files that its function does not claim at once, so that they are checked before the work.
    writes: tuple[str, ...] = ("result.json",)
    writes_with_report: tuple[str, ...] = ()
    starts_program: bool = False  # which takes the words after `--`
    lists: tuple[str, ...] = ()  # options in which a,b is a list, even without brackets

    @property
    def _all_options(self) -> dict[str, str]:
        return {**self.options, **(_REPORT_OPTIONS if self.has_report else {})}

    @property
    def keys(self) -> set[str]:
        """The top-level settings."""
        return {option.partition("=")[0].partition(".")[0] for option in self._all_options}

    def help(self) -> str:
        titles = {name: preset_title(name) for name in presets()}
        return "\n\n".join(
            [
                f"usage: diffperf {self.name} {self.paths} [key=value ...]"
                + " [-- ARGUMENT ...]" * self.starts_program,
                f"{self.summary}\n{self.details}",
                f"options:\n{columns(self._all_options | _HYDRA_FLAGS)}".replace("VERB", self.name),
                *[f"presets:\n{columns(titles)}"] * ("gpu" in self.keys),
                "examples:\n"
                + "\n".join(f"  diffperf {self.name} {e}".rstrip() for e in self.examples),
            ]
        )


def columns(rows: Mapping[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"  {name:{width}}  {meaning}" for name, meaning in rows.items())
