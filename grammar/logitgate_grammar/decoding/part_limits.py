"""The token limits of a composed answer's named parts."""

import math
from collections.abc import Mapping

from ..state import State


class PartLimits:
    def __init__(self, limits: Mapping[str, int]) -> None:
        self._left = dict(limits)

    def count(self, before: State, after: State, tokens: int) -> None:
        part = after.part
        if part in self._left and (part == before.part or not after.is_at_seam):
            self._left = self._left | {part: self._left[part] - tokens}  # twins share the old one

    def spent_part(self, state: State) -> str | None:
        """The part being written, if it has used up its limit."""
        part = state.part if self._left else None
        return part if part and self._left.get(part, math.inf) <= 0 else None
