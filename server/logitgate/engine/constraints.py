"""The compiled constraints of the engine's process, and processors for them."""

import logging
from concurrent.futures import Future

from cachetools import LRUCache

from logitgate.engine.base import ProcessorSpec, load_spec
from logitgate.engine.hosting import HostedProcessor
from logitgate.engine.slices import Account, Slicer
from logitgate.errors import EngineError
from logitgate_grammar import Constraint, Vocabulary, compile_constraint, limit_caches, load_source

logger = logging.getLogger(__name__)


_REMEMBERED_DIGESTS = 16_384


class _Entry:
    def __init__(self, is_costly: bool) -> None:
        self.account = Account(is_costly)
        self.compiled: Future[Constraint] = Future()


def _size_of(entry: _Entry) -> int:
    return entry.compiled.result().size_bytes


class Constraints:
    """It sees only what the sandbox has passed. Belongs to the thread of its slicer."""

    def __init__(self, vocabulary: Vocabulary, max_bytes: int, slicer: Slicer) -> None:
        """Half of `max_bytes` is for compiled constraints, and half for what they remember."""
        self._vocabulary = vocabulary
        self._slicer = slicer
        self._compiling: dict[str, _Entry] = {}
        self._cache: LRUCache[str, _Entry] = LRUCache(max_bytes * 15 // 32, _size_of)
        # Many are used only once. Kept, they would crowd the others out, and lengthen the pauses
        # of the garbage collector.
        self._newcomers: LRUCache[str, _Entry] = LRUCache(max_bytes // 32, _size_of)
        self._seen: LRUCache[str, bool] = LRUCache(_REMEMBERED_DIGESTS)
        limit_caches(max_bytes // 2)

    def host(self, spec_text: str) -> Future[HostedProcessor]:
        """Any failure, even of the text, is left in the future."""
        hosted: Future[HostedProcessor] = Future()
        try:
            spec = load_spec(spec_text)
        except Exception as error:
            return _failed(hosted, error)
        if (newcomer := self._newcomers.pop(spec.digest, None)) is not None:
            self._keep(spec.digest, newcomer)
        entry = self._cache.get(spec.digest) or self._compiling.get(spec.digest)
        if entry is None and spec.source_text is None:
            hosted.set_exception(EngineError("the constraint has to be sent again"))
            return hosted
        found = entry or self._compile(spec)
        self._slicer.start(lambda: self._build(spec, found, hosted), found.account)
        return hosted

    def _compile(self, spec: ProcessorSpec) -> _Entry:
        entry = self._compiling[spec.digest] = _Entry(spec.is_costly)

        def compile_() -> None:
            try:
                source = load_source(spec.source_text or "")
                entry.compiled.set_result(compile_constraint(source, self._vocabulary))
            except BaseException as error:  # a panic in native code is no Exception
                entry.compiled.set_exception(EngineError(f"the compile failed: {error!r}"))
            else:
                self._keep(spec.digest, entry)
            del self._compiling[spec.digest]

        self._slicer.start(compile_, entry.account)
        return entry

    def _keep(self, digest: str, entry: _Entry) -> None:
        is_small = _size_of(entry) <= self._newcomers.maxsize // 8
        cache = self._newcomers if is_small and digest not in self._seen else self._cache
        self._seen[digest] = True
        if _size_of(entry) <= cache.maxsize:
            cache[digest] = entry

    def _build(self, spec: ProcessorSpec, entry: _Entry, hosted: Future[HostedProcessor]) -> None:
        """The account's tasks run in order, so the compile is over by now."""
        try:
            constraint = entry.compiled.result(0).quoting(*spec.passages)
            hosted.set_result(HostedProcessor(spec, constraint, entry.account, self._slicer))
        except BaseException as error:  # as in a compile
            _failed(hosted, error)


def _failed(hosted: Future[HostedProcessor], error: BaseException) -> Future[HostedProcessor]:
    logger.error("A processor could not be built", exc_info=error)
    hosted.set_exception(EngineError("the processor could not be built"))
    return hosted
