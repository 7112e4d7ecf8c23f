"""The token limits of a composed answer's named parts."""

import math
from collections.abc import Iterable, Mapping

from ..state import State

Charge = tuple[str | None, int]
"""A part, and the tokens that count against it."""


def charge(before: State, after: State, tokens: int) -> Charge:
    part = after.part
    return part, tokens if part == before.part or not after.is_at_seam else 0


class PartLimits:
    """Immutable."""

    __slots__ = ("_left",)

    def __init__(self, left: Mapping[str, int]) -> None:
        self._left = left

    def after(self, charges: Iterable[Charge]) -> "PartLimits":
        limits = self
        for part, tokens in charges:
            if part is not None and part in self._left:
                limits = PartLimits({**limits._left, part: limits._left[part] - tokens})
        return limits

    def left(self, part: str | None) -> float:
        return math.inf if part is None else self._left.get(part, math.inf)

    def is_spent(self, part: str | None) -> bool:
        return self.left(part) <= 0

    def spent_part(self, state: State) -> str | None:
        """The part being written, if it has used up its limit."""
        part = state.part if self._left else None
        return part if self.is_spent(part) else None
