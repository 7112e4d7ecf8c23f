"""The server's side of the trials: it hands out workers, and kills those that overrun."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Literal

import psutil

from logitgate.compiling.summary import Summary, Trial
from logitgate.errors import CompileInterruptedError
from logitgate_grammar import Vocabulary

logger = logging.getLogger(__name__)

VocabularyLoader = Callable[[], Vocabulary]
"""It is pickled, and called in another process."""
Overrun = Literal["time", "memory"]

_WATCH_SECONDS = 0.02
_SECONDS_TO_INDEX = 6e-6  # for a character, so that one search of the text is no overrun
_ATTEMPTS = 2
_DYING_SECONDS = 0.1
_GONE = (EOFError, OSError, psutil.NoSuchProcess)
_ENVIRONMENT = {"TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}
"""A process that forks must have no other threads."""


class ForkServer:
    """The process that workers are forked from. It is started again if it dies."""

    def __init__(self, load_vocabulary: VocabularyLoader) -> None:
        self._load_vocabulary = load_vocabulary
        self._lock = threading.Lock()
        self.is_closed = False
        self._start()

    def fork(self) -> Connection:
        ours, theirs = socket.socketpair()
        with self._lock, ours, theirs:
            if self._process.poll() is not None and not self.is_closed:
                self._control.close()
                self._start()
            socket.send_fds(self._control, [b"f"], [theirs.fileno()])
            return Connection(ours.detach())

    def close(self) -> None:
        """Ends the workers too."""
        with self._lock:
            self.is_closed = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._control.close()

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ENVIRONMENT,
                process_group=0,  # out of Ctrl-C's reach, and easy to end as a whole
            )
        with Connection(os.dup(self._control.fileno())) as messages:
            messages.send(self._load_vocabulary)


class _Worker:
    def __init__(self, fork_server: ForkServer, max_bytes: int, niceness: int) -> None:
        self.connection = fork_server.fork()
        self.connection.send((max_bytes, niceness))
        self.process = psutil.Process(self.connection.recv())
        self._size_at_birth = self.process.memory_info().vms

    @property
    def seconds(self) -> float:
        """Of the processor, so that a busy machine does not turn a constraint down."""
        return float(sum(self.process.cpu_times()[:2]))

    @property
    def growth(self) -> int:
        return int(self.process.memory_info().vms - self._size_at_birth)

    def kill(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.connection.close()


class Lane:
    """One worker under one set of caps, for one thread."""

    def __init__(
        self, fork_server: ForkServer, seconds: float, max_bytes: int, niceness: int = 0
    ) -> None:
        self._fork_server = fork_server
        self._seconds = seconds
        self._max_bytes = max_bytes
        self._niceness = niceness
        self._worker: _Worker | None = None

    def prepare(self) -> _Worker:
        """Blocks until there is a worker."""
        if self._worker and self._worker.connection.poll():  # it died while idle
            self._retire()
        if self._worker is None:
            try:
                self._worker = self._new_worker()
            except _GONE:
                time.sleep(
                    _DYING_SECONDS
                )  # a killed fork server is replaced only once it has ended
                self._worker = self._new_worker()
        return self._worker

    def _new_worker(self) -> _Worker:
        return _Worker(self._fork_server, self._max_bytes, self._niceness)

    def run(self, trial: Trial) -> Summary | Overrun:
        """The summary, or the cap that the compile ran into.

        Raises what the compile raised, or CompileInterruptedError if its workers keep being killed.
        """
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt(self.prepare(), trial)
            except _GONE:
                self._retire()
                if self._fork_server.is_closed:
                    break
                logger.warning("A worker was killed while it compiled a constraint")
        raise CompileInterruptedError

    def _attempt(self, worker: _Worker, trial: Trial) -> Summary | Overrun:
        verdict = self._watch(worker, trial)
        if verdict == "time" or isinstance(verdict, MemoryError):
            self._retire()
            return "time" if verdict == "time" else "memory"
        self._retire_if_bloated(worker)
        if isinstance(verdict, Exception):
            raise verdict
        return verdict

    def _watch(self, worker: _Worker, trial: Trial) -> Summary | Exception | Literal["time"]:
        with contextlib.suppress(*_GONE):  # if it crashed, word of that is still to come
            indexing = _SECONDS_TO_INDEX * sum(map(len, trial.passages or ()))
            deadline = worker.seconds + self._seconds + indexing
            worker.connection.send(trial)
            while not worker.connection.poll(_WATCH_SECONDS):
                if worker.seconds > deadline:
                    return "time"
        verdict: Summary | Exception = worker.connection.recv()
        return verdict

    def _retire_if_bloated(self, worker: _Worker) -> None:
        """What earlier trials left behind would count against the next one."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if worker.growth > self._max_bytes // 16:
                self._retire()

    def _retire(self) -> None:
        if self._worker:
            self._worker.kill()
        self._worker = None
