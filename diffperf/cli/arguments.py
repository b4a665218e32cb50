"""Sort a command line into paths, Hydra overrides and Hydra flags."""

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from diffperf.cli.verb import Verb
from diffperf.support.errors import InputError
from diffperf.support.resources import preset_list, presets

_OVERRIDE = re.compile(r"(\+{0,2})([A-Za-z_][\w.@-]*|hydra/[\w./@]+)=(.*)", re.DOTALL)
_FLAGS_WITH_VALUE = re.compile(r"-(c|p|i|c[pnd])|--(cfg|package|info|config-(path|name|dir))")
_HYDRA_FLAG = re.compile(
    r"-(m|r|sc|c|p|i|c[pnd])|--(multirun|run|resolve|hydra-help|cfg|package|info|config-\w+)(=.*)?"
)
# These values are taken as typed, although Hydra's grammar gives meaning to `,`, `=` and `$`.
_LITERAL_KEYS = (
    *("out", "gpu_file", "designs", "area", "traces", "nvcc", "plan", "gpu.dram.address_map"),
    *("gpu.sm.scheduler", "gpu.l1.prefetcher", "gpu.l2.replacement"),
)
_MOST_ITEMS = 1001  # one more than `variants` takes
_FIELD_PREFIXES = ("gpu.", "grid.", "random.", "bounds.")


@dataclass
class Arguments:
    paths: list[Path] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)  # in Hydra's grammar
    flags: list[str] = field(default_factory=list)
    typed_keys: set[str] = field(default_factory=set)
    for_program: Sequence[str] = ()

    @property
    def is_multirun(self) -> bool:
        modes = (each.lstrip("+") == "hydra.mode=MULTIRUN" for each in self.overrides)
        return "--multirun" in self.flags or "-m" in self.flags or any(modes)

    @property
    def only_prints(self) -> bool:
        return any(re.match(r"-c(?![pnd])|-i|--cfg|--info", flag) for flag in self.flags)


def parse_arguments(verb: Verb, words: Sequence[str]) -> Arguments:
    arguments = Arguments()
    if "--" in words:
        if not verb.starts_program:
            raise InputError(f"the words after -- are for a program, and {verb.name} starts none")
        words, arguments.for_program = words[: words.index("--")], words[words.index("--") + 1 :]
    settings: list[tuple[str, ...]] = []
    for previous, word in zip(["", *words], words, strict=False):
        setting = _OVERRIDE.fullmatch(word)
        if _FLAGS_WITH_VALUE.fullmatch(previous) and not setting:
            arguments.flags.append(word)
        elif not settings and os.path.lexists(word):
            arguments.paths.append(Path(word))
        elif setting:
            settings.append(setting.groups())
        elif word.startswith("-"):
            if verb.starts_program and not _HYDRA_FLAG.fullmatch(word):
                raise InputError(
                    f"{word} is not a flag of {verb.name}. The compiler's go in nvcc=, and the"
                    " program's after `--`."
                )
            arguments.flags.append(word)
        elif word:
            arguments.paths.append(Path(word))
        else:
            raise InputError("an argument is empty")
    for plus, key, value in settings:
        arguments.overrides.append(_override(verb, plus, key, value, arguments.flags))
        arguments.typed_keys.add(key)
    if "gpu_file" in arguments.typed_keys:
        if "gpu" in arguments.typed_keys:
            raise InputError("give either gpu= or gpu_file=, not both")
        # Without the default preset, whatever is under `gpu` is an override for the file.
        arguments.overrides.insert(0, "~gpu")
    return arguments


def _override(verb: Verb, plus: str, key: str, value: str, flags: Sequence[str]) -> str:
    own_configs = any(flag.startswith(("--config", "-cd", "-cp", "-cn")) for flag in flags)
    root = re.split("[./@]", key)[0]
    if root not in {*verb.keys, "hydra"} and not own_configs:
        near = difflib.get_close_matches(key, verb.keys, n=1) or [f"gpu.{key}"] * ("." in key)
        hint = f"Did you mean {near[0]}=?" if near else f"See `diffperf {verb.name} --help`."
        raise InputError(f"{key}={value} is neither an option of {verb.name} nor a path. {hint}")
    if not value:
        raise InputError(f"{key}= needs a value")
    multirun = "--multirun" in flags or "-m" in flags
    if key == "gpu" and not (own_configs or multirun) and value not in presets():
        raise InputError(
            f"gpu={value} is not a preset ({preset_list()}). A file goes in gpu_file=."
        )
    if key in _LITERAL_KEYS:
        several = multirun and key != "out" and not os.path.lexists(value)
        value = ",".join(map(_quoted, value.split(",") if several else [value]))
    if key.startswith(_FIELD_PREFIXES):
        from diffperf.gpu.description import find_field

        find_field(key.partition(".")[2])
        plus = "++"  # the key need not be in the config yet
    if key.startswith(("parameters.", "defines.")):
        plus = "++"  # the user's own files declare them
    if root in verb.lists and not multirun:
        if key in ("defines", "parameters"):
            raise InputError(f"{key}= must name its values, as in {key}.TILE=16,32")
        value = f"[{','.join(map(_quoted, _items(value)))}]"
    return f"{plus}{key}={value}"


def _items(text: str) -> list[str]:
    """As typed: to a compiler, 1 and 1.0 differ. A comma in brackets or quotes parts nothing."""
    if bounds := re.fullmatch(r"range\((-?\d{1,9}), *(-?\d{1,9})(?:, *([1-9]\d{0,8}))?\)", text):
        numbers = range(int(bounds[1]), int(bounds[2]), int(bounds[3] or 1))
        return list(map(str, numbers[:_MOST_ITEMS]))
    inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    items = re.findall(r"""(?:"[^"]*"|'[^']*'|\([^()]*\)|<[^<>]*>|[^,])+""", inner)
    return [each.strip().strip("'") for each in items if each.strip()]


def _quoted(text: str) -> str:
    """Text that passes unchanged through Hydra's grammar and OmegaConf's interpolation."""
    if text.startswith("~/"):  # not every shell expands it after `key=`
        text = str(Path.home() / text[2:])
    if text == "???":  # OmegaConf's mark for a missing value
        text = f"./{text}"
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(escaped, Quote.single).with_quotes()
