"""Decides whether a new constraint may be compiled in the engine's process.

Every constraint first gets a short trial. The few that need longer move to a second lane, at low
priority, so that they delay neither small constraints nor the model.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from logitgate.compiling.limits import LimitError, check_source
from logitgate.compiling.sandbox.pool import ForkServer, Lane, Overrun, VocabularyLoader
from logitgate.compiling.summary import Summary, Trial
from logitgate.errors import BusyError
from logitgate.settings import Limits
from logitgate_grammar import load_source

Report = Callable[[Summary | Exception], object]

_QUICK_SECONDS = 0.1
_QUICK_LENGTH = 100_000
"""A longer source skips the short trial, which it would only hold up."""
_MAX_COSTLY = 8
_NICENESS = 10


class Sandbox:
    def __init__(self, load_vocabulary: VocabularyLoader, limits: Limits) -> None:
        """Returns at once. The workers warm up meanwhile."""
        self._limits = limits
        self._fork_server = ForkServer(load_vocabulary)
        seconds, max_bytes = limits.max_compile_seconds, limits.max_compile_mib << 20
        self._quick = Lane(self._fork_server, min(_QUICK_SECONDS, seconds), max_bytes)
        self._patient = Lane(self._fork_server, seconds, max_bytes, _NICENESS)
        self._quick_queue = ThreadPoolExecutor(1, thread_name_prefix="quick-trials")
        self._costly_queue = ThreadPoolExecutor(1, thread_name_prefix="costly-trials")
        self._costly_places = threading.BoundedSemaphore(_MAX_COSTLY)
        self._quick_queue.submit(self._quick.prepare)

    def check(self, trial: Trial, report: Report, is_costly: bool = False) -> None:
        """Calls `report` from another thread, with a summary or the reason for a refusal."""
        self._quick_queue.submit(self._check_quickly, trial, report, is_costly)

    def close(self) -> None:
        for queue in (self._quick_queue, self._costly_queue):
            queue.shutdown(wait=False, cancel_futures=True)
        self._fork_server.close()

    def _check_quickly(self, trial: Trial, report: Report, is_costly: bool) -> None:
        try:
            if trial.passages is None:
                check_source(load_source(trial.source_text), self._limits)
            is_short = len(trial.source_text) <= _QUICK_LENGTH and not is_costly
            if not isinstance(summary := is_short and self._quick.run(trial), Summary):
                self._queue_costly(trial, report)
                return
        except Exception as error:
            report(error)
        else:
            report(summary)

    def _queue_costly(self, trial: Trial, report: Report) -> None:
        if not self._costly_places.acquire(blocking=False):
            message = f"The server is already compiling {_MAX_COSTLY} costly constraints."
            raise BusyError(message, retry_after=5)
        self._costly_queue.submit(self._check_patiently, trial, report)

    def _check_patiently(self, trial: Trial, report: Report) -> None:
        outcome: Summary | Exception
        try:
            verdict = self._patient.run(trial)
            outcome = verdict if isinstance(verdict, Summary) else self._too_costly(verdict)
        except Exception as error:
            outcome = error
        self._costly_places.release()
        report(outcome)

    def _too_costly(self, overrun: Overrun) -> LimitError:
        limit = {
            "time": f"{self._limits.max_compile_seconds:g} seconds (max_compile_seconds)",
            "memory": f"{self._limits.max_compile_mib:,} MiB (max_compile_mib)",
        }[overrun]
        return LimitError(f"Compiling it takes more than the limit of {limit}. Simplify it.")
