"""Whole messages over a socket, between processes that must never block on each other."""

import select
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

HEADER_BYTES = 4
_CHUNK_BYTES = 100_000
"""For more, malloc would map fresh pages at every call."""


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
