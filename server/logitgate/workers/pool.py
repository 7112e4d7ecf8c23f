"""Starts the workers, and keeps the sockets on which they listen for as long as the server runs.

A socket outlives its worker, so whoever connects to one that has just died only waits for the next.
"""

import logging
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from logitgate.settings import Limits
from logitgate.workers.channel import Addresses, Tier
from logitgate_grammar import Vocabulary

logger = logging.getLogger(__name__)

_ENVIRONMENT = {"TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}
"""A process that forks must have no other threads."""
_RESTART_SECONDS = 0.2
_MOST_DEATHS, _DEATHS_SECONDS = 4, 120


class Setup(NamedTuple):
    """For the fork server."""

    load_vocabulary: Callable[[], Vocabulary]
    limits: Limits
    cache_bytes: int
    """Of all the workers together."""
    addresses: Addresses
    listeners: dict[str, int]


@contextmanager
def running_workers(
    load_vocabulary: Callable[[], Vocabulary],
    limits: Limits,
    cache_bytes: int,
    cores: int,
    on_failure: Callable[[], object] = lambda: None,
) -> Iterator[Addresses]:
    """Returns at once. The workers warm up meanwhile. `on_failure` says that they cannot run."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="logitgate-"))
        addresses, listeners = Addresses(folder, cores), {}
        for address in [addresses.sandbox, *(a for tier in Tier for a in addresses.of(tier))]:
            listener = socket.create_server(address, family=socket.AF_UNIX, backlog=1024)
            listeners[address] = stack.enter_context(listener).fileno()
        fork_server = _ForkServer(
            Setup(load_vocabulary, limits, cache_bytes, addresses, listeners), on_failure
        )
        stack.callback(fork_server.close)
        yield addresses


class _ForkServer:
    """The process that workers are forked from. It is started again if it dies."""

    def __init__(self, setup: Setup, on_failure: Callable[[], object]) -> None:
        self._setup, self._on_failure = setup, on_failure
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._start()
        threading.Thread(target=self._watch, name="fork-server-watch", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._end()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.fork_server"],
                stdin=theirs.fileno(),
                pass_fds=list(self._setup.listeners.values()),
                env=os.environ | _ENVIRONMENT,
                process_group=0,  # out of Ctrl-C's reach, and easy to end as a whole
            )
        self._control = ours  # the fork server ends when this closes
        with suppress(ConnectionError):
            ours.sendall(pickle.dumps(self._setup))

    def _end(self) -> None:
        """The workers too."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._control.close()

    def _watch(self) -> None:
        deaths: deque[float] = deque([-math.inf] * _MOST_DEATHS, _MOST_DEATHS)
        while time.monotonic() - deaths[0] > _DEATHS_SECONDS:
            self._process.wait()
            self._closed.wait(_RESTART_SECONDS)
            with self._lock:
                if self._closed.is_set():
                    return
                logger.warning("The constraint workers have died, and are started again")
                deaths.append(time.monotonic())
                self._end()
                self._start()
        logger.error("The constraint workers keep dying")
        self._on_failure()
