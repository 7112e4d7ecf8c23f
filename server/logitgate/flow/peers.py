"""What the front ends of one server have in common, in shared memory."""

import math
import multiprocessing
from typing import Literal, get_args

_CONTEXT = multiprocessing.get_context("spawn")
Count = Literal["open_answers", "ready", "draining", "failed"]
_COUNTS = get_args(Count)


class Peers:
    """It can be passed to a spawned process. A lone front end has one too."""

    def __init__(self, front_ends: int = 1) -> None:
        self.front_ends = front_ends
        self._counts = _CONTEXT.RawArray("q", len(_COUNTS))
        self._lock = _CONTEXT.Lock() if front_ends > 1 else None

    def __getitem__(self, name: Count) -> int:
        return int(self._counts[_COUNTS.index(name)])

    def add(self, name: Count, amount: int = 1, most: float = math.inf) -> bool:
        """Does nothing if the count would exceed `most`."""
        # A peer that was killed with the lock in hand must not hang the others. They end anyway.
        is_locked = self._lock is not None and self._lock.acquire(timeout=1)
        if fits := self[name] + amount <= most:
            self._counts[_COUNTS.index(name)] += amount
        if self._lock and is_locked:
            self._lock.release()
        return fits
