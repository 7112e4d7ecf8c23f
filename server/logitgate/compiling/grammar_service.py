"""Compiles each constraint once, away from the caller's loop.

The front end and the engine's process each have one, since a compiled constraint holds native
state that cannot travel between them.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from cachetools import LRUCache

from logitgate.compiling.pacing import MainThreadLoad, Pacer
from logitgate.compiling.sandbox.lanes import Sandbox
from logitgate.telemetry.metrics import Metrics
from logitgate_grammar import Constraint, Vocabulary, compile_constraint, load_source


class GrammarService:
    def __init__(
        self,
        vocabulary: Vocabulary,
        max_bytes: int,
        metrics: Metrics,
        sandbox: Sandbox | None = None,
        others_are_working: Callable[[], bool] | None = None,
    ) -> None:
        """The engine's needs no sandbox, since it sees only what the front end has passed."""
        self._vocabulary = vocabulary
        self._metrics = metrics
        self._sandbox = sandbox
        self._pacer = Pacer(others_are_working or MainThreadLoad())
        self._lock = threading.Lock()
        self._running: dict[str, Future[Constraint]] = {}
        self._cache: LRUCache[str, tuple[Future[Constraint], int]] = LRUCache(
            max_bytes, getsizeof=lambda entry: entry[1]
        )
        metrics.open_compiles.set_function(lambda: len(self._running))
        metrics.constraint_cache_bytes.set_function(lambda: self._cache.currsize)

    def compile(self, source_text: str) -> Future[Constraint]:
        """Takes the text from `dump_source`. The future is shared: never cancel it."""
        with self._lock:
            if entry := self._cache.get(source_text):
                result, future = "hit", entry[0]
            elif source_text in self._running:
                result, future = "merged", self._running[source_text]
            else:
                result, future = "miss", self._running.setdefault(source_text, Future())
        self._metrics.constraint_lookups.labels(result).inc()
        if result == "miss":
            self._begin(source_text)
        return future

    def _begin(self, source_text: str) -> None:
        started = time.perf_counter()

        def finish(refusal: Exception | None) -> None:
            # In a pool, a quick compile could queue behind paced ones.
            arguments = (source_text, started, refusal)
            threading.Thread(target=self._finish, args=arguments, daemon=True).start()

        if self._sandbox is None:
            finish(None)
        else:
            self._sandbox.check(source_text, finish)

    def _finish(self, source_text: str, started: float, refusal: Exception | None) -> None:
        outcome = refusal or self._build(source_text)
        self._metrics.compile_seconds.observe(time.perf_counter() - started)
        with self._lock:
            future = self._running.pop(source_text)
            if not isinstance(outcome, BaseException):
                size = outcome.size_bytes + len(source_text)
                if size <= self._cache.maxsize:
                    self._cache[source_text] = future, size
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

    def _build(self, source_text: str) -> Constraint | BaseException:
        try:
            source = load_source(source_text)
            return self._pacer.run(lambda: compile_constraint(source, self._vocabulary))
        except BaseException as error:
            return error
