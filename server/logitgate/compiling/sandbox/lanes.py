"""Decides whether a new constraint may be compiled in the engine's process.

Every constraint first gets a short trial. The few that need longer move to a second lane, at low
priority, so that they delay neither small constraints nor the model.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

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

    def check(self, trial: Trial, report: Report) -> None:
        """Calls `report` from another thread, with a summary or the reason for a refusal."""
        self._quick_queue.submit(self._check_quickly, trial, report)

    def bind(self, trial: Trial, is_costly: bool, binding: Future[Summary]) -> None:
        """For a constraint that has passed, and one request's passages.

        The request holds its own place in the server's queue, and cancels `binding` if it leaves.
        """
        is_long = len(trial.source_text) + 3 * sum(map(len, trial.passages or ())) > _QUICK_LENGTH
        if is_costly or is_long:
            self._costly_queue.submit(self._bind_patiently, trial, binding)
        else:
            self._quick_queue.submit(self._bind_quickly, trial, binding)

    def close(self) -> None:
        for queue in (self._quick_queue, self._costly_queue):
            queue.shutdown(wait=False, cancel_futures=True)
        self._fork_server.close()

    def _check_quickly(self, trial: Trial, report: Report) -> None:
        try:
            check_source(load_source(trial.source_text), self._limits)
            is_short = len(trial.source_text) <= _QUICK_LENGTH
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
        outcome = self._judged(_verdict_of(self._patient, trial))
        self._costly_places.release()
        report(outcome)

    def _bind_quickly(self, trial: Trial, binding: Future[Summary]) -> None:
        if binding.cancelled():
            return
        if isinstance(verdict := _verdict_of(self._quick, trial), str):
            self._costly_queue.submit(self._bind_patiently, trial, binding)
        else:
            settle(binding, verdict)

    def _bind_patiently(self, trial: Trial, binding: Future[Summary]) -> None:
        if not binding.cancelled():
            settle(binding, self._judged(_verdict_of(self._patient, trial)))

    def _judged(self, verdict: Summary | Exception | Overrun) -> Summary | Exception:
        if not isinstance(verdict, str):
            return verdict
        limit = {
            "time": f"{self._limits.max_compile_seconds:g} seconds (max_compile_seconds)",
            "memory": f"{self._limits.max_compile_mib:,} MiB (max_compile_mib)",
        }[verdict]
        return LimitError(f"Compiling it takes more than the limit of {limit}. Simplify it.")


def _verdict_of(lane: Lane, trial: Trial) -> Summary | Exception | Overrun:
    try:
        return lane.run(trial)
    except Exception as error:
        return error


def settle(future: Future[Summary], outcome: Summary | Exception) -> None:
    if not future.set_running_or_notify_cancel():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
