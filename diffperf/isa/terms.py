"""The values that the table's columns take."""

from enum import Enum, IntEnum, auto
from typing import Any

WARP_SIZE = 32
SUBCORES = 4  # of an SM
INSTRUCTION_BYTES = 16  # from Volta on
BARRIERS = 16  # of a block
RANK_SHIFT = 24  # a shared address has, from this bit on, its block's rank in the cluster
PORTABLE_CLUSTER_BLOCKS, MOST_CLUSTER_BLOCKS = 8, 16


class Unit(IntEnum):
    INT = 0
    FP32 = 1
    FP64 = 2
    SFU = 3
    BRANCH = 4
    TEXTURE = 5
    TENSOR = 6
    UNIFORM = 7
    LDST = 8


class Kind(IntEnum):
    """What an instruction does besides occupying its unit."""

    COMPUTE = 0
    HALF = 1  # half precision, at half its unit's initiation interval
    EXIT = 2  # latency and interval of one cycle
    BARRIER = 3  # likewise
    FENCE = 4
    SHARED = 5  # shared-memory load, store or atomic
    LOAD = 6  # global or local, through L1
    UNCACHED_LOAD = 7  # bypasses L1
    STORE = 8
    LOCAL_STORE = 9
    ATOMIC = 10  # global atomic or reduction; bypasses L1
    ASYNC_COPY = 11  # LDGSTS; `destination` is a copy group, on the group's last copy only
    ARRIVAL = 12  # at a barrier, without waiting there; timed like BARRIER
    BULK_LOAD = 13  # to shared memory, past L1
    BULK_STORE = 14  # or reduction; `destination` is as for ASYNC_COPY
    GROUP_PRODUCT = 15  # wgmma; `destination` is a product group, on the group's last product only


class Space(IntEnum):
    GLOBAL = 0
    SHARED = 1
    LOCAL = 2
    CONSTANT = 3
    GENERIC = 4  # the address decides among the first three


class Direction(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2
    REDUCE = 3  # an atomic that returns nothing


class Flow(Enum):
    """Where an instruction's lanes go next, or whom they wait for."""

    ONWARD = auto()
    BRANCH = auto()
    CALL = auto()
    RETURN = auto()
    EXIT = auto()
    FORK = auto()  # opens a stretch in which lanes may diverge
    JOIN = auto()  # closes it
    BREAK = auto()  # leaves it, so that the others do not wait
    WARP_SYNC = auto()
    BARRIER = auto()
    COMMIT_COPIES = auto()  # makes a group of the asynchronous copies before it
    AWAIT_COPIES = auto()  # until at most some number of groups are pending
    AWAIT_PRODUCTS = auto()  # likewise


class Signalling(Enum):
    """How an instruction takes part in mbarriers, or in its cluster's barrier."""

    NONE = auto()
    MBARRIER = auto()  # each lane gives a barrier and a value
    AFTER_COPIES = auto()  # likewise, once the warp's asynchronous copies are done
    STORE = auto()  # the upper half of each lane's address is a barrier
    BULK = auto()  # a copy, which may name one
    CLUSTER_ARRIVAL = auto()
    CLUSTER_WAIT = auto()


class Support(Enum):
    """How far the models follow an instruction."""

    FULL = auto()
    UNKNOWN = auto()  # not in the table
    REFUSED = auto()


def unpack_barrier(word: Any) -> tuple[Any, Any]:
    """A barrier's number and its threads, where `BAR` has both in one register."""
    return word % BARRIERS, word >> 16 & 0xFFF
