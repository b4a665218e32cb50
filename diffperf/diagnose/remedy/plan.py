"""Which fixes the facts allow, the plan's file, and the script that applies it."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from diffperf.capture.interposer.journal import Calls, Flag, Journal, Site
from diffperf.capture.toolchain.building import real_runtime

PLAN_FILE, SCRIPT_FILE, PROGRAM_FILE = "plan.txt", "start.sh", "program"
LIBRARY_FILE = "diffperf-remedy.so"  # as in preloading.h
FORMAT_VERSION = 1
UNSTAGED_BYTES = 64 << 10  # as in copies.h
WAITS, FREES = ("cudaDeviceSynchronize", "cudaStreamSynchronize"), ("cudaFree", "cudaFreeHost")

Line = tuple[Flag, Site]

_HEAD = """\
# What diffperf may change in this program: an action, a call, and its place in the executable.
# Delete a line to leave that call alone. docs/kernels/remedy.md has the actions.
format_version {version}
executable {executable:016x}

"""


def candidates(journal: Journal, keeps_waits: bool) -> list[list[Line]]:
    """Plans to try, the boldest first. A bold fix costs the host time, and may not pay."""
    every = [(x, site) for site, calls in journal.sites.items() for x in _actions(site, calls)]
    pools = [line for line in every if line[0] == Flag.POOL]

    def without_large(actions: Flag) -> list[Line]:
        sizes = (journal.sites[site].records["bytes"].max() for _, site in every)
        pairs = zip(every, sizes, strict=True)
        return [line for line, size in pairs if not (line[0] & actions and size > UNSTAGED_BYTES)]

    milder = without_large(Flag.STAGE), without_large(Flag.STAGE | Flag.SKIP)
    plans = [pools] if keeps_waits else [every, *milder, pools]
    return [each for number, each in enumerate(plans) if each and each not in plans[:number]]


def _actions(site: Site, calls: Calls) -> Iterator[Flag]:
    def is_usual(flags: Flag) -> bool:
        return 2 * calls.count(flags) >= len(calls)

    if site.call in WAITS and is_usual(Flag.MOVABLE | Flag.FOLLOWED):
        yield Flag.DEFER
    elif site.call in FREES and calls.count(Flag.REUSED):
        yield Flag.POOL
        if site.call == "cudaFree" and is_usual(Flag.MOVABLE):
            yield Flag.DEFER
    elif len(calls) > 1 and is_usual(Flag.PAGEABLE | Flag.MOVABLE):
        is_large = calls.records["bytes"].mean() > UNSTAGED_BYTES
        if is_large and is_usual(Flag.DUPLICATE):
            yield Flag.SKIP
        elif is_large or site.call == "cudaMemcpy":
            yield Flag.STAGE


def word_for(action: Flag) -> str:
    return str(action.name).lower()


def plan_text(executable: int, lines: Sequence[Line], places: Mapping[int, str]) -> str:
    rows = (
        f"{word_for(action):6} {site.call:22} {site.offset:#8x}"
        + f"  # {' '.join(places.get(site.offset, '').split())}" * (site.offset in places)
        for action, site in lines
    )
    head = _HEAD.format(version=FORMAT_VERSION, executable=executable)
    return head + "".join(f"{row}\n" for row in rows)


def script_text(executable: str | None, environment: Mapping[str, str]) -> str:
    """`executable` is None for the one beside the script."""
    program = shlex.quote(executable) if executable else f'"$here/{PROGRAM_FILE}"'
    runtime = shlex.quote(str(real_runtime().parent))
    settings = "".join(f"  {name}={shlex.quote(x)} \\\n" for name, x in environment.items())
    return f"""#!/bin/sh
# Starts the program on a GPU, with the fixes in {PLAN_FILE}. Arguments pass through.
here=$(dirname -- "$(readlink -f -- "$0")")
DIFFPERF_PLAN="$here/{PLAN_FILE}" \\
{settings}  LD_PRELOAD="{LIBRARY_FILE}${{LD_PRELOAD:+:$LD_PRELOAD}}" \\
  LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}$here:"{runtime} \\
  exec {program} "$@"
"""
