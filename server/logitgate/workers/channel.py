"""Which worker has which constraint, and whole messages over the socket to it.

Every process works out a constraint's worker alike, and so need not ask.
"""

import json
import os
import select
import socket
import zlib
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, TypeVar

from logitgate.workers.messages import CompileRequest

_VARIABLE = "_LOGITGATE_WORKERS"
HEADER_BYTES = 4
_CHUNK_BYTES = 100_000
"""For more, malloc would map fresh pages at every call."""


class Tier(IntEnum):
    """Work of one tier never queues behind that of a later one."""

    HOT = 0
    """Constraints that many answers have used, whose steps are mostly lookups."""
    NEW = 1
    COSTLY = 2
    """Constraints that take long to compile, and answers whose steps take long."""


class Addresses(NamedTuple):
    folder: str
    """Only its owner can enter it, since the workers read pickles."""
    cores: int

    def export(self) -> None:
        """For the processes that this one starts. In vLLM's config, it would spoil a cache key."""
        os.environ[_VARIABLE] = json.dumps(self)

    @classmethod
    def inherited(cls) -> "Addresses":
        """Raises KeyError if none were exported, or only on another host."""
        addresses = cls(*json.loads(os.environ[_VARIABLE]))
        if not Path(addresses.folder).is_dir():
            raise KeyError(_VARIABLE)
        return addresses

    def of(self, tier: Tier) -> list[str]:
        least, cores_each = {Tier.HOT: (1, 8), Tier.NEW: (2, 2), Tier.COSTLY: (2, 8)}[tier]
        count = min(max(self.cores // cores_each, least), 8)
        return [f"{self.folder}/{tier.name.lower()}-{number}" for number in range(count)]

    @property
    def sandbox(self) -> str:
        return f"{self.folder}/sandbox"

    def home(self, tier: Tier, trial: CompileRequest) -> str:
        """Answers that quote different texts share no steps, so they are spread."""
        text = "".join([trial.source_text, *(trial.passages or ())])
        addresses = self.of(tier)
        return addresses[zlib.crc32(text.encode(errors="replace")) % len(addresses)]


def framed(message: bytes) -> bytes:
    """As `multiprocessing.connection` frames them."""
    return len(message).to_bytes(HEADER_BYTES) + message


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.unsent = bytearray()
        self._unread = bytearray()

    def send(self, message: bytes) -> None:
        """What the socket cannot take now goes when it is `ready`."""
        self.unsent += framed(message)
        self._flush()

    def _flush(self) -> None:
        with suppress(BlockingIOError, ConnectionError):  # `receive` tells of the latter
            del self.unsent[: self.socket.send(self.unsent)]

    def receive(self) -> list[bytearray]:
        """Raises ConnectionError once the other end has gone."""
        if self.unsent:
            self._flush()
        with suppress(BlockingIOError):
            if not (chunk := self.socket.recv(_CHUNK_BYTES)):
                raise ConnectionResetError
            self._unread += chunk
        messages, unread = [], self._unread
        while len(unread) >= (end := HEADER_BYTES + int.from_bytes(unread[:HEADER_BYTES])):
            messages.append(unread[HEADER_BYTES:end])
            del unread[:end]
        return messages


C = TypeVar("C", bound=Channel)


def ready(channels: Iterable[C], seconds: float | None) -> list[C]:
    """Those that `receive` can get on with. It waits that long for one."""
    poller, by_number = select.poll(), {channel.socket.fileno(): channel for channel in channels}
    for number, channel in by_number.items():
        poller.register(number, select.POLLIN | select.POLLOUT * bool(channel.unsent))
    return [by_number[number] for number, _ in poller.poll(seconds and 1000 * seconds)]
