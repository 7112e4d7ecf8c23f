"""Compiles each constraint once, away from the caller's loop.

The front end and the engine's process each have one, since a compiled constraint holds native
state that cannot travel between them.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor

from cachetools import LRUCache

from logitgate.metrics import Metrics
from logitgate_grammar import Constraint, Vocabulary, compile_constraint, load_source

# More threads add no speed under the GIL. They keep a quick compile from queueing behind slow ones.
_THREADS = 4


class GrammarService:
    def __init__(self, vocabulary: Vocabulary, max_bytes: int, metrics: Metrics) -> None:
        self._vocabulary = vocabulary
        self._metrics = metrics
        self._pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="compile")
        self._lock = threading.Lock()
        self._running: dict[str, Future[Constraint]] = {}
        self._cache: LRUCache[str, tuple[Future[Constraint], int]] = LRUCache(
            max_bytes, getsizeof=lambda entry: entry[1]
        )

    def compile(self, source_text: str) -> Future[Constraint]:
        """Takes the text from `dump_source`. The future is shared: never cancel it."""
        with self._lock:
            if entry := self._cache.get(source_text):
                result, future = "hit", entry[0]
            elif source_text in self._running:
                result, future = "merged", self._running[source_text]
            else:
                result, future = "miss", self._pool.submit(self._compile, source_text)
                self._running[source_text] = future
        self._metrics.constraint_lookups.labels(result).inc()
        return future

    def _compile(self, source_text: str) -> Constraint:
        size = None
        try:
            with self._metrics.compile_seconds.time():
                constraint = compile_constraint(load_source(source_text), self._vocabulary)
            size = constraint.size_bytes + len(source_text)
            return constraint
        finally:
            with self._lock:
                future = self._running.pop(source_text)
                if size is not None and size <= self._cache.maxsize:
                    self._cache[source_text] = future, size
