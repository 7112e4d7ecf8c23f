"""Has each constraint compiled once, away from the caller's loop, and keeps its summary."""

import hashlib
import threading
import time
from concurrent.futures import Future
from functools import partial

from cachetools import LRUCache

from logitgate.compiling.sandbox.lanes import Report, Sandbox, settle
from logitgate.compiling.summary import Summary, Trial, summarise
from logitgate.telemetry.metrics import Metrics
from logitgate_grammar import Vocabulary


def digest_of(source_text: str) -> str:
    return hashlib.sha256(source_text.encode()).hexdigest()


class GrammarService:
    def __init__(
        self,
        vocabulary: Vocabulary,
        max_bytes: int,
        metrics: Metrics,
        sandbox: Sandbox | None = None,
    ) -> None:
        """A summary counts as much as its constraint, so this cache mirrors the engine's."""
        self._vocabulary = vocabulary
        self._metrics = metrics
        self._sandbox = sandbox
        self._lock = threading.Lock()
        self._running: dict[str, Future[Summary]] = {}
        self._cache: LRUCache[str, tuple[Future[Summary], int]] = LRUCache(
            max_bytes, getsizeof=lambda entry: entry[1]
        )

    def compile(self, source_text: str) -> Future[Summary]:
        """Takes the text from `dump_source`. The future is shared: never cancel it."""
        digest = digest_of(source_text)
        with self._lock:
            if entry := self._cache.get(digest):
                result, future = "hit", entry[0]
            elif digest in self._running:
                result, future = "merged", self._running[digest]
            else:
                result, future = "miss", self._running.setdefault(digest, Future())
                self._metrics.open_compiles.set(len(self._running))
        self._metrics.constraint_lookups.labels(result).inc()
        if result == "miss":
            self._begin(Trial(source_text), partial(self._finish, digest, time.perf_counter()))
        return future

    def bind(self, trial: Trial, is_costly: bool) -> Future[Summary]:
        """The summary of a compiled constraint for its passages, which seldom come twice.

        Cancel the future if nobody waits for it any more.
        """
        binding: Future[Summary] = Future()
        if self._sandbox is None:
            self._begin(trial, partial(settle, binding))
        else:
            self._sandbox.bind(trial, is_costly, binding)
        return binding

    def _begin(self, trial: Trial, report: Report) -> None:
        def compile_here() -> None:
            try:
                report(summarise(trial, self._vocabulary))
            except Exception as error:
                report(error)

        if self._sandbox is None:
            threading.Thread(target=compile_here, daemon=True).start()
        else:
            self._sandbox.check(trial, report)

    def _finish(self, digest: str, started: float, outcome: Summary | Exception) -> None:
        self._metrics.compile_seconds.observe(time.perf_counter() - started)
        with self._lock:
            future = self._running.pop(digest)
            if not isinstance(outcome, Exception) and outcome.size_bytes <= self._cache.maxsize:
                self._cache[digest] = future, outcome.size_bytes
            self._metrics.open_compiles.set(len(self._running))
            self._metrics.constraint_cache_bytes.set(self._cache.currsize)
        settle(future, outcome)
