"""A caller's own end tokens. Like stop strings, they count only where the answer may end."""

from ..masks.rows import allow, allows, as_row
from .fast import FastPath
from .progress import Progress
from .transitions import TransitionCache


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

    def known_step(self, token: int, wanted: int | None = None) -> list[int] | None:
        is_plain = self._stop_tokens.isdisjoint((token, wanted))
        return super().known_step(token, wanted) if is_plain else None

    def advance(self, token: int, wanted: int | None = None) -> list[int]:
        stops = self._stop_tokens
        if not stops.isdisjoint((token, wanted)) and allows(as_row(self.mask()), self._end):
            token = self._end if token in stops else token
            wanted = self._end if wanted in stops else wanted
        return super().advance(token, wanted)

    def _widen(self, mask: bytes) -> bytes:
        if not allows(as_row(mask), self._end):
            return mask
        if mask not in self._widened:
            allow(wide := bytearray(mask), self._stop_tokens)
            self._widened = mask, bytes(wide)
        return self._widened[1]
