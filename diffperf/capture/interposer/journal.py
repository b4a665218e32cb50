"""What the interposer recorded of a run. `journal.h` writes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntFlag
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diffperf.capture.interposer.library import entries
from diffperf.support.array_types import Bool, Shaped

MOST_RECORDS = 2_000_000
_HEAD_WORDS = 3
_RECORD = np.dtype(
    [
        *((name, "i8") for name in ("start_ns", "end_ns", "used_ns", "site", "bytes")),
        *((name, "u4") for name in ("entry", "flags")),
    ]
)


class Flag(IntFlag):
    DEFER = 1  # the wait is owed, until something needs it
    POOL = 2
    SKIP = 4
    STAGE = 8
    DROP = 16  # with no check
    LISTED = 32  # no call, but a line of the plan
    MOVABLE = 64  # the host could not tell if it did not wait here
    FOLLOWED = 128  # by more work for the GPU, before anything needed the wait
    GUARDS = 256  # memory that the host sees
    USED = 512  # that memory or a clock, before the next wait; or it is not known
    DUPLICATE = 1024  # of the site's last upload from that address
    REUSED = 2048  # a free and a later allocation of its size
    PAGEABLE = 4096  # an upload of such memory


ACTIONS = (Flag.POOL, Flag.SKIP, Flag.STAGE, Flag.DEFER, Flag.DROP)


class Site(NamedTuple):
    call: str
    offset: int  # in the executable, of the instruction after the call


@dataclass(frozen=True)
class Calls:
    """Those of one site, in order."""

    records: Shaped[np.ndarray, " calls"]

    def __len__(self) -> int:
        return len(self.records)

    def having(self, flags: Flag) -> Bool[np.ndarray, " calls"]:
        return self.records["flags"] & int(flags) == flags

    def count(self, flags: Flag) -> int:
        return int(self.having(flags).sum())


@dataclass(frozen=True)
class Journal:
    executable: int  # its digest
    given_up_at: str | None  # the call from which no fix applies
    sites: dict[Site, Calls]  # of the executable itself
    listed: tuple[tuple[Flag, Site], ...]  # the plan's lines


def read_journal(path: Path) -> Journal:
    count, executable, given_up = np.fromfile(path, "u8", _HEAD_WORDS).tolist()
    records = np.fromfile(path, _RECORD, min(count, MOST_RECORDS), offset=8 * _HEAD_WORDS)
    is_listed = Calls(records).having(Flag.LISTED)
    listed = ((Flag(int(each["flags"])) & ~Flag.LISTED, _site(each)) for each in records[is_listed])
    calls = records[~is_listed & (records["site"] != 0)]
    last = entries()[given_up - 1] if given_up else None
    return Journal(executable, last, dict(_by_site(calls)), tuple(dict.fromkeys(listed)))


def _site(record: np.void) -> Site:
    return Site(entries()[record["entry"]], int(record["site"]))


def _by_site(calls: Shaped[np.ndarray, " calls"]) -> Iterator[tuple[Site, Calls]]:
    keys = calls["site"] * len(entries()) + calls["entry"]
    order = np.argsort(keys, kind="stable")
    for own in np.split(calls[order], np.flatnonzero(np.diff(keys[order])) + 1):
        if len(own):
            yield _site(own[0]), Calls(own)
