"""This end of the socket to the stand-in: its calls, and orders that act inside the program."""

import select
import socket
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

_REQUEST = struct.Struct("=qQQ56s112s")
_ORDER = struct.Struct("=7Q")
_WORD = struct.Struct("=Q")


class _Kind(IntEnum):
    """As in stand_in.cpp."""

    RETURN, READ, READ_TEXT, GATHER, WRITE, KEEP, MOVE, PRINT, CALL, MAP, PATCH, FIND = range(12)
    STOP = 12


class Ended(Exception):
    """The program has exited or crashed."""


class Request(NamedTuple):
    now_ns: int  # on the modelled clock
    thread: int
    caller: int  # the address to which it returns
    name: bytes  # padded with zeros
    arguments: bytes


class Channel:
    """Orders that have no answer wait for one that has, to spare the switches between processes."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._pending = connection, bytearray()
        self._kept: dict[bytes, int] = {}

    def request(self) -> Request:
        return Request._make(_REQUEST.unpack(self._receive(_REQUEST.size)))

    def is_silent_for(self, timeout_s: float) -> bool:
        self._receive(0)
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        return not poller.poll(1000 * timeout_s)

    def answer(self, value: int, now_ns: int) -> None:
        """It goes out when the next request is awaited."""
        self._order(_Kind.RETURN, value, now_ns)

    def read(self, address: int, size_bytes: int) -> bytes:
        self._order(_Kind.READ, address, size_bytes)
        return self._receive(size_bytes)

    def unpack(self, address: int, form: str) -> tuple[int, ...]:
        return struct.unpack(form, self.read(address, struct.calcsize(form)))

    def text(self, address: int) -> str:
        self._order(_Kind.READ_TEXT, address)
        return self._receive(self._word()).decode(errors="replace")

    def gather(self, pointers: int, sizes: Sequence[int]) -> list[bytes]:
        """The values to which an array of pointers leads."""
        self._order(_Kind.GATHER, pointers, len(sizes), sum(sizes))
        self._pending += struct.pack(f"={len(sizes)}I", *sizes)
        data, end = self._receive(sum(sizes)), 0
        return [data[end : (end := end + size)] for size in sizes]

    def write(self, address: int, data: bytes) -> None:
        self._order(_Kind.WRITE, address, len(data))
        self._pending += data

    def keep(self, text: bytes) -> int:
        """The address of a string that lasts."""
        if text not in self._kept:
            self._order(_Kind.KEEP, len(text))
            self._pending += text
            self._kept[text] = self._word()
        return self._kept[text]

    def move(
        self, to: int, source: int, row_bytes: int, rows: int = 1, pitches: tuple[int, int] = (0, 0)
    ) -> None:
        self._order(_Kind.MOVE, to, source, row_bytes, rows, *pitches)
        self._word()

    def print(self, descriptor: int, text: bytes) -> None:
        """Through the program's own buffer, which keeps it in order with what the host prints."""
        self._order(_Kind.PRINT, descriptor, len(text))
        self._pending += text

    def call(self, function: int, arguments: tuple[int, int, int], now_ns: int) -> int:
        """Returns the time afterwards."""
        self._order(_Kind.CALL, function, *arguments, now_ns)
        return self._word()

    def map(self, address: int, size_bytes: int, descriptor: int) -> bool:
        self._order(_Kind.MAP, address, size_bytes, descriptor)
        return bool(self._word())

    def find(self, name: str) -> int:
        """The address of the stand-in's function of that name."""
        self._order(_Kind.FIND, len(name))
        self._pending += name.encode()
        return self._word()

    def redirect(self, address: int, name: str) -> bool:
        """Make the function at `address` jump to the stand-in's of that name."""
        self._order(_Kind.PATCH, address, len(name))
        self._pending += name.encode()
        return bool(self._word())

    def stop(self, timeout_s: float) -> None:
        """End the program during a call, once it has written what it printed."""
        self._order(_Kind.STOP)
        self._connection.settimeout(timeout_s)
        try:
            self._word()
        except (Ended, TimeoutError):
            return

    def _order(self, kind: _Kind, *words: int) -> None:
        self._pending += _ORDER.pack(kind, *words, *(0,) * (6 - len(words)))

    def _word(self) -> int:
        return _WORD.unpack(self._receive(_WORD.size))[0]

    def _receive(self, size_bytes: int) -> bytes:
        data = b""
        try:
            if self._pending:
                self._connection.sendall(self._pending, socket.MSG_NOSIGNAL)
                self._pending.clear()
            while len(data) < size_bytes:
                if not (piece := self._connection.recv(size_bytes - len(data), socket.MSG_WAITALL)):
                    raise Ended
                data += piece
        except ConnectionError:
            raise Ended from None
        return data
