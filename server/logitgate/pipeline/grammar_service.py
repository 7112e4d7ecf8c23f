"""Has each constraint compiled once, however many requests bring it, and keeps its summary."""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from cachetools import LRUCache

from logitgate.core.metrics import Metrics
from logitgate.workers.messages import CompileRequest, Summary

_CACHE_BYTES = 32 << 20


def digest_of(source_text: str) -> str:
    return hashlib.sha256(source_text.encode()).hexdigest()


def _size_of(summary: Summary) -> int:
    text = len(summary.shortest) + sum(map(len, summary.warnings))
    return 1000 + 4 * text + 40 * len(summary.forced_prefix.tokens)


class GrammarService:
    def __init__(
        self, compile_: Callable[[CompileRequest], Awaitable[Summary]], metrics: Metrics
    ) -> None:
        self._compile = compile_
        self._metrics = metrics
        self._running: dict[str, asyncio.Task[Summary]] = {}
        self._waiting: Counter[asyncio.Task[Summary]] = Counter()
        self._cache: LRUCache[str, Summary] = LRUCache(_CACHE_BYTES, _size_of)

    def known(self, source_text: str) -> Summary | None:
        if summary := self._cache.get(digest_of(source_text)):
            self._metrics.constraint_lookups.labels("hit").inc()
        return summary

    async def compile(self, source_text: str) -> Summary:
        """Takes the text from `dump_source`. The work stops once nobody waits for it."""
        if summary := self.known(source_text):
            return summary
        task = self._running.get(digest := digest_of(source_text))
        self._metrics.constraint_lookups.labels("merged" if task else "miss").inc()
        if task is None:
            task = self._running[digest] = asyncio.create_task(self._keep(digest, source_text))
            self._metrics.open_compiles.set(len(self._running))
        self._waiting[task] += 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiting[task] -= 1
            if not self._waiting[task]:
                task.cancel()
                del self._waiting[task], self._running[digest]
                self._metrics.open_compiles.set(len(self._running))

    async def _keep(self, digest: str, source_text: str) -> Summary:
        started = time.perf_counter()
        try:
            summary = await self._compile(CompileRequest(source_text))
        finally:
            self._metrics.compile_seconds.observe(time.perf_counter() - started)
        if _size_of(summary) <= _CACHE_BYTES:
            self._cache[digest] = summary
        self._metrics.constraint_cache_bytes.set(summary.cached_bytes)
        return summary
