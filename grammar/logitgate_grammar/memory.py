"""One bound on all that the library keeps only to save time. None of it is needed to go on."""

import itertools
import threading
from abc import ABC, abstractmethod
from weakref import WeakSet

_LARGEST_SHARE = 0.5
"""A cache that outgrows this part of the whole starts afresh, and leaves the others alone."""
_SHARE_AFTER_EVICTION = 0.75
_uses = itertools.count()


class Cache(ABC):
    """It tells how much it grows. When room runs out, the least recently used are emptied."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self.last_use = next(_uses)
        with _ledger.lock:
            _ledger.caches.add(self)

    @abstractmethod
    def _forget(self) -> None:
        """May be called from any thread, and in the middle of a use."""

    def use(self) -> None:
        self.last_use = next(_uses)

    def grow(self, size_bytes: int) -> None:
        self.last_use = next(_uses)
        self.size_bytes += size_bytes
        _ledger.most_held += size_bytes
        if self.size_bytes > _LARGEST_SHARE * _ledger.limit:
            self.clear()
        elif _ledger.most_held > _ledger.limit:
            _ledger.make_room()

    def clear(self) -> None:
        self.size_bytes = 0
        self._forget()


class _Ledger:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.caches: WeakSet[Cache] = WeakSet()
        self.limit = 128 << 20
        self.most_held = 0  # some of it may have gone with its constraint

    def listed(self) -> list[Cache]:
        with self.lock:
            return list(self.caches)

    def make_room(self) -> None:
        caches = sorted(self.listed(), key=lambda cache: cache.last_use)
        held = sum(cache.size_bytes for cache in caches)
        for cache in caches:
            if held > _SHARE_AFTER_EVICTION * self.limit and cache.size_bytes:
                held -= cache.size_bytes
                cache.clear()
        self.most_held = held


_ledger = _Ledger()


def limit_caches(size_bytes: int) -> None:
    """Bounds the masks, steps and automata that this process remembers. The default is 128 MiB."""
    _ledger.limit = size_bytes
    _ledger.make_room()


def cached_bytes() -> int:
    """An estimate of what they hold now."""
    return sum(cache.size_bytes for cache in _ledger.listed())
