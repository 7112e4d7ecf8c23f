"""The fast path: a step that some answer has taken before costs a lookup.

It does just what `plain.py` would. Wherever the budget, a limit, a stop string or a veto could
have a say, the plain path takes the step.

`FastPathWithStopTokens` adds stop tokens. Like stop strings, they count only where the answer may
end.
"""

from collections.abc import Callable
from copy import copy
from math import inf

from ..composed.parts import Span, division_key
from ..composed.state import ComposedState
from ..masks.rows import allow, allows, as_row
from . import plain
from .interface import FreeRun
from .progress import Progress
from .transitions import (
    ANY_LENGTH,
    LONGEST_FREE_TOKEN,
    CachedState,
    Edge,
    TransitionCache,
    as_run,
    record,
    tokens_of,
)
from .unmasked import AS_WRITTEN, Meaning, meaning_of


class FastPath:
    """Follows one answer through a cache, and adds the steps that it has to work out."""

    def __init__(self, progress: Progress, cache: TransitionCache) -> None:
        self.progress = progress
        self._cache = cache
        self._letters = progress.vocabulary.letters
        self._pieces = progress.vocabulary.pieces
        self._slack = progress.prefix.state.slack
        self.cached = cache.first if cache.first and self._is_unhindered() else self._look_up()
        """None while the answer is where the cache cannot tell what comes next."""
        cache.first = cache.first or self.cached
        cache.use()

    def fork(self) -> "FastPath":
        fork = copy(self)
        fork.progress = self.progress.fork()
        return fork

    def start(self) -> list[int]:
        progress, cache = self.progress, self._cache
        if progress.prefix.length or not self._is_unhindered():
            return self._work_out(None, lambda: plain.jump(progress))
        if (edge := cache.forced_prefix) is not None:
            here, self.cached = self.cached, None  # it is no step of the model's
            if (emitted := self._take(edge, edge.tokens, edge.data, edge.spans)) is not None:
                return emitted
            self.cached = here
        emitted, edge = record(progress, lambda: plain.jump(progress))
        self.cached = self._look_up()
        cache.forced_prefix = cache.forced_prefix or edge
        return emitted

    def hold(self) -> int | None:
        """Only respelling changes what an answer has."""
        return None

    def resume(self) -> None:
        """After the answer was changed by other means than a step."""
        self.progress.proposals = []
        self.cached = self._look_up()

    def known_mask(self) -> bytes | None:
        if self.cached is None:
            return None
        progress = self.progress
        return self.cached.masks.get(progress.prefix.length >= progress.options.min_tokens)

    def mask(self) -> bytes:
        if (mask := self.known_mask()) is None:
            mask = plain.choices_mask(progress := self.progress)
            if self.cached is not None:
                may_end = progress.prefix.length >= progress.options.min_tokens
                self._cache.add_mask(self.cached, may_end, mask)
        return mask

    def known_step(self, token: int, unmasked: int | None = None) -> list[int] | None:
        """Advances if that takes no work, and else does nothing."""
        if (cached := self.cached) is None:
            return None
        if unmasked != token and unmasked is not None:
            meaning = self._known_meaning(cached, unmasked)
            if meaning is None or not plain.is_in_keeping(meaning, token, self._pieces[token]):
                return None
        if (edge := cached.edges.get(token)) is not None:
            if edge.target is None and edge.end_token is None:
                return None
            return self._take(edge, edge.tokens, edge.data, edge.spans)
        if (edge := self._run_of(cached, token)) is None:
            return None
        data = self._pieces[token]
        spans = edge.spans and [Span(edge.spans[0].name, len(data), False)]
        return self._take(edge, [token], data, spans)

    def free_run(self, but: frozenset[int] = frozenset()) -> FreeRun | None:
        progress, options, cached = self.progress, self.progress.options, self.cached
        edge = cached and cached.runs.get(ANY_LENGTH)
        if not (cached and edge) or options.stop or options.stop_tokens:
            return None
        if progress.prefix.length < options.min_tokens:
            return None
        if options.is_streamed and (edge.spans or not cached.is_settled):
            return None
        limits = [progress.limits.left(part) - 1 for part, _ in edge.charges]
        length = min(progress.left - edge.needs, self._slack / LONGEST_FREE_TOKEN, *limits)
        tokens = tokens_of(edge.letters, progress.vocabulary, but)
        return FreeRun(tokens, int(length)) if length >= 1 else None

    def _run_of(self, cached: CachedState, token: int) -> Edge | None:
        letters = self._letters[token]
        edge = cached.runs.get(ANY_LENGTH) or cached.runs.get(len(letters))
        return None if edge is None or letters.translate(None, edge.letters) else edge

    def _known_meaning(self, cached: CachedState, unmasked: int) -> Meaning | None:
        if len(self._pieces[unmasked]) > self._slack:
            return None
        is_taken = unmasked in cached.edges or self._run_of(cached, unmasked)
        return AS_WRITTEN if is_taken else cached.meanings.get(unmasked)

    def advance(self, token: int, unmasked: int | None = None) -> list[int]:
        if (emitted := self.known_step(token, unmasked)) is not None:
            return emitted
        if unmasked is None or unmasked == token or not self.progress.listens:
            return self._step(token, is_unmasked=unmasked == token)
        heard = plain.heed(self.progress, token, self._meaning(unmasked))
        if not self._is_unhindered():
            self.cached = None
        return [] if heard is None else self.known_step(heard) or self._step(heard)

    def _meaning(self, unmasked: int) -> Meaning:
        progress, cached = self.progress, self.cached
        if cached and (meaning := self._known_meaning(cached, unmasked)) is not None:
            return meaning
        meaning = meaning_of(progress.prefix, unmasked, progress.vocabulary)
        if cached and meaning.denial.keyword is None and len(self._pieces[unmasked]) <= self._slack:
            self._cache.add_meaning(cached, unmasked, meaning)
        return meaning

    def _step(self, token: int, is_unmasked: bool = False) -> list[int]:
        tally = self.cached or self._cache.elsewhere
        emitted = self._work_out(token, lambda: plain.step(self.progress, token, is_unmasked))
        tally.steps += 1
        tally.jumps += len(emitted) > 1
        return emitted

    def jump_chance(self) -> float:
        tally = self.cached or self._cache.elsewhere
        return tally.jumps / tally.steps

    def _take(
        self, edge: Edge, tokens: list[int], data: bytes, spans: list[Span]
    ) -> list[int] | None:
        progress, prefix = self.progress, self.progress.prefix
        if edge.needs >= progress.options.max_tokens - prefix.length or len(data) > self._slack:
            return None
        if progress.stops and not progress.stops.is_clear(data):
            return None
        if edge.charges and progress.options.part_limits:
            limits = progress.limits.after(edge.charges)
            for part, _ in edge.charges:
                if limits.is_spent(part):
                    return None
            progress.limits = limits
        if (tally := self.cached) is not None:
            tally.steps += 1
            tally.jumps += len(tokens) + (edge.end_token is not None) > 1
        prefix.extend(tokens, edge.witness)
        progress.origins += edge.origins
        progress.jumped += edge.jumped
        for span in spans:
            progress.spans.append(span)
            progress.divided += span.length
        # The string may be another one by now, with more room. Too little costs only a miss.
        self._slack = edge.slack if edge.slack == inf else min(self._slack - len(data), edge.slack)
        if edge.end_token is not None:
            progress.finished, self.cached = True, None
            return [*tokens, edge.end_token]
        if edge.target is None:
            edge.target = self._look_up()
        self.cached = edge.target
        return tokens.copy()

    def _work_out(self, token: int | None, step: Callable[[], list[int]]) -> list[int]:
        progress, source = self.progress, self.cached
        if source is None or token is None:
            progress.proposals = []
            emitted = step()
            self.cached = self._look_up()
            return emitted
        before, witness = progress.prefix.state, progress.prefix.witness.data
        emitted, edge = record(progress, step)
        self.cached = target = self._look_up()
        if edge is None or not emitted:
            return emitted
        edge.target = target
        run = None
        if target and not target.forced_bytes and not source.forced_bytes:
            run = as_run(edge, before, witness, self._letters[token], is_loop=target is source)
        is_divided = not isinstance(before, ComposedState) or edge.spans
        if run and is_divided:
            self._cache.add_run(source, *run)
        if not (run and is_divided and source.runs.get(run[0]) is run[1]):
            self._cache.add_edge(source, token, edge)
        return emitted

    def _is_unhindered(self) -> bool:
        progress = self.progress
        outcome, prefix = progress.outcome, progress.prefix
        is_narrowed = progress.vetoed or progress.choices or progress.chooser != "model"
        if progress.finished or is_narrowed or progress.left <= len(prefix.witness.tokens):
            return False
        if outcome.closed_at is not None or outcome.stop_offset is not None or outcome.truncated:
            return False
        is_near_stop = progress.stops and progress.stops.held
        return not (is_near_stop or progress.limits.spent_part(prefix.state))

    def _look_up(self) -> CachedState | None:
        progress, prefix = self.progress, self.progress.prefix
        state = prefix.state
        if not self._is_unhindered() or (key := state.key) is None:
            return None
        self._slack, weight = state.slack, len(prefix.witness.tokens) // 4
        if isinstance(state, ComposedState):
            key = key, division_key(state, progress.divided)
            weight += 8 * len(state.readings())
        forced = prefix.matcher.forced_bytes(state)
        # How forced text is split into tokens depends on the token before it.
        last = tuple(prefix.matcher.tokens[-1:]) if forced else None
        return self._cache.state((key, prefix.witness.tokens, last), weight, forced, state)


class FastPathWithStopTokens(FastPath):
    """Offers them wherever the end token is offered, and takes that in their place.

    So the cache, which answers with other stop tokens share, never hears of them.
    """

    def __init__(self, progress: Progress, cache: TransitionCache) -> None:
        super().__init__(progress, cache)
        self._stop_tokens = frozenset(progress.options.stop_tokens)
        self._end = progress.vocabulary.eos_token
        self._widened = b"", b""

    def known_mask(self) -> bytes | None:
        mask = super().known_mask()
        return mask and self._widen(mask)

    def mask(self) -> bytes:
        return self._widen(super().mask())

    def known_step(self, token: int, unmasked: int | None = None) -> list[int] | None:
        is_plain = self._stop_tokens.isdisjoint((token, unmasked))
        return super().known_step(token, unmasked) if is_plain else None

    def advance(self, token: int, unmasked: int | None = None) -> list[int]:
        stops = self._stop_tokens
        if not stops.isdisjoint((token, unmasked)) and allows(as_row(self.mask()), self._end):
            token = self._end if token in stops else token
            unmasked = self._end if unmasked in stops else unmasked
        return super().advance(token, unmasked)

    def _widen(self, mask: bytes) -> bytes:
        if not allows(as_row(mask), self._end):
            return mask
        if mask not in self._widened:
            allow(wide := bytearray(mask), self._stop_tokens)
            self._widened = mask, bytes(wide)
        return self._widened[1]
