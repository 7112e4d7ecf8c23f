"""Makes long compiles take turns with the rest of their process.

A compile holds the GIL and a core. Lowering its thread's priority would make that worse, since it
could then be descheduled with the GIL in hand. So it sleeps between short slices of work.
"""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from logitgate_grammar.work import pausing

_GRACE_SECONDS = 0.015
"""Most compiles are over by then."""
_SLICE_SECONDS = 0.003
_REST_PER_WORK = 3
_BUSY_SHARE = 0.25
_WINDOW_SECONDS = 0.1


class Pacer:
    def __init__(self, others_are_working: Callable[[], bool]) -> None:
        self._others_are_working = others_are_working
        # Rests are taken one after another, so that many compiles take no more than one.
        self._resting = threading.Lock()

    def pace(self) -> AbstractContextManager[None]:
        """Applies to compiles that the calling thread runs within it."""
        resumed = time.monotonic() + _GRACE_SECONDS

        def pause() -> None:
            nonlocal resumed
            worked = time.monotonic() - resumed
            if worked >= _SLICE_SECONDS:
                if self._others_are_working():
                    with self._resting:
                        time.sleep(min(worked, 5 * _SLICE_SECONDS) * _REST_PER_WORK)
                resumed = time.monotonic()

        return pausing(pause)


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
