"""Makes long compiles give way to the rest of their process.

Their Python part holds the GIL, so it sleeps between short slices of work. At a lower priority it
would be descheduled with the GIL in hand. Their native part holds only a core, and does get one.
"""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")

_GRACE_SECONDS = 0.01
"""Most compiles are over by then."""
_SLICE_SECONDS = 0.003
_REST_PER_WORK = 3
_NATIVE_SECONDS = 0.05
_NICENESS = 7
_COLLECTION_SECONDS = 30
_BUSY_SHARE = 0.25
_WINDOW_SECONDS = 0.1


class Pacer:
    def __init__(self, others_are_working: Callable[[], bool]) -> None:
        self._others_are_working = others_are_working
        # Rests are taken one after another, so that many compiles take no more than one.
        self._resting = threading.Lock()

    def run(self, compile_: Callable[[], T]) -> T:
        """Blocks. The compile gets a thread of its own, since a priority cannot be raised again."""
        paced = _PacedThread(compile_, self._rest)
        paced.start()
        while not wait([paced.outcome], _NATIVE_SECONDS / 2).done:
            with suppress(OSError):  # it has just ended
                paced.demote_if_native()
        return paced.outcome.result()

    def _rest(self) -> None:
        if not self._others_are_working():
            _full_collections.allow()
            return
        _full_collections.put_off()
        with self._resting:
            time.sleep(_SLICE_SECONDS * _REST_PER_WORK)


class _PacedThread(threading.Thread, Generic[T]):
    def __init__(self, compile_: Callable[[], T], rest: Callable[[], None]) -> None:
        super().__init__(name="compile", daemon=True)
        self.outcome: Future[T] = Future()
        self._compile = compile_
        self._rest = rest
        self._clock: int | None = None
        self._slice_end = 0.0
        self._used_seconds = 0.0  # of the processor, at the end of the last slice

    def run(self) -> None:
        self._clock = time.pthread_getcpuclockid(threading.get_ident())
        try:
            self.outcome.set_result(self._compile_with_pauses())
        except BaseException as error:  # a panic in native code is no Exception
            self.outcome.set_exception(error)

    def _compile_with_pauses(self) -> T:
        """Each function call may pause, so no part of any front end can forget to."""
        sys.settrace(self._pause)
        try:
            return self._compile()
        finally:
            sys.settrace(None)

    def demote_if_native(self) -> None:
        """Only native code runs for long without a pause. On Linux, a thread has a priority."""
        if self._clock and time.clock_gettime(self._clock) > self._used_seconds + _NATIVE_SECONDS:
            usual = os.getpriority(os.PRIO_PROCESS, 0)
            os.setpriority(os.PRIO_PROCESS, self.native_id or 0, usual + _NICENESS)

    def _pause(self, *_: object) -> None:
        if time.monotonic() >= self._slice_end:
            self._used_seconds = time.thread_time()
            if self._used_seconds > _GRACE_SECONDS:
                self._rest()
            self._slice_end = time.monotonic() + _SLICE_SECONDS


class _FullCollections:
    """A full garbage collection stops every thread, and one large compile sets off several."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thresholds = gc.get_threshold()
        self._due: threading.Timer | None = None

    def put_off(self) -> None:
        with self._lock:
            if self._due is None:
                self._thresholds = gc.get_threshold()
                gc.set_threshold(*self._thresholds[:2], 2**31 - 1)
                self._due = threading.Timer(_COLLECTION_SECONDS, self._catch_up)
                self._due.daemon = True
                self._due.start()

    def allow(self) -> None:
        with self._lock:
            if self._due is not None:
                self._due.cancel()
                self._due = None
                gc.set_threshold(*self._thresholds)

    def _catch_up(self) -> None:
        """Only a full collection frees a constraint that has left the cache."""
        gc.collect()
        self.allow()


_full_collections = _FullCollections()


class MainThreadLoad:
    """Whether the main thread has lately been at work, as an engine's is while it decodes."""

    def __init__(self) -> None:
        self._clock = time.pthread_getcpuclockid(threading.main_thread().ident or 0)
        self._since = self._read()
        self._is_busy = True

    def __call__(self) -> bool:
        now = self._read()
        elapsed, used = (new - old for new, old in zip(now, self._since, strict=True))
        if elapsed >= _WINDOW_SECONDS:
            is_stale = elapsed > 10 * _WINDOW_SECONDS
            self._since, self._is_busy = now, is_stale or used > _BUSY_SHARE * elapsed
        return self._is_busy

    def _read(self) -> tuple[float, float]:
        return time.monotonic(), time.clock_gettime(self._clock)
