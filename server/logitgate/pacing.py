"""Makes long compiles give way to the rest of their process.

Their Python part holds the GIL, so it sleeps between short slices of work. Their native part
holds only a core, for which a lower priority is enough.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from logitgate_grammar.work import pausing

_GRACE_SECONDS = 0.02
"""Most compiles are over by then."""
_SLICE_SECONDS = 0.003
_REST_PER_WORK = 3
_NICE_AFTER_SECONDS = 0.1
_NICENESS = 10
_BUSY_SHARE = 0.25
_WINDOW_SECONDS = 0.1


class Pacer:
    def __init__(self, others_are_working: Callable[[], bool]) -> None:
        self._others_are_working = others_are_working
        # Rests are taken one after another, so that many compiles take no more than one.
        self._resting = threading.Lock()

    @contextmanager
    def pace(self) -> Iterator[None]:
        """For a thread that ends with its compile."""
        resumed = time.monotonic() + _GRACE_SECONDS

        def pause() -> None:
            nonlocal resumed
            if time.monotonic() - resumed >= _SLICE_SECONDS:
                # By its own clock, since waiting for a core or the GIL is not work.
                if time.thread_time() > _GRACE_SECONDS and self._others_are_working():
                    with self._resting:
                        time.sleep(_SLICE_SECONDS * _REST_PER_WORK)
                resumed = time.monotonic()

        demotion = threading.Timer(_NICE_AFTER_SECONDS, _demote, [threading.get_native_id()])
        demotion.start()
        try:
            with pausing(pause):
                yield
        finally:
            demotion.cancel()


def _demote(thread_id: int) -> None:
    """On Linux, each thread has a priority of its own."""
    with suppress(OSError):
        niceness = os.getpriority(os.PRIO_PROCESS, thread_id) + _NICENESS
        os.setpriority(os.PRIO_PROCESS, thread_id, niceness)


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
