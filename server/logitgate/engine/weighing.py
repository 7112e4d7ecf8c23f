"""A job that only asks how likely some tokens are, as the engine's loop sees it."""

from collections.abc import Sequence

from logitgate.engine.base import Notes
from logitgate.engine.preferences import Odds
from logitgate.engine.slices import Account
from logitgate_grammar import Vocabulary
from logitgate_grammar.masks.rows import only


class Weighing:
    """Stands in for a `HostedProcessor`. Its masks dictate the tokens, one in each step.

    vLLM's logprobs would not do. Those of an answer are taken after the mask, and those of a
    prompt bypass the prefix cache.
    """

    jumps = has_failed = False
    is_weighed = True
    late = report = None

    def __init__(self, tokens: Sequence[int], vocabulary: Vocabulary) -> None:
        self._tokens = list(tokens)
        self._vocabulary = vocabulary
        self._chances: list[tuple[int, float]] = []
        self.mask = only(tokens[:1], vocabulary)
        self.account = Account()

    def masks(self, drafted: int) -> list[bytes]:
        return [self.mask] * (drafted + 1)

    def jump_chance(self) -> float:
        return 0

    def advance(self, sampled: list[int], wanted: Sequence[int], odds: Sequence[Odds]) -> bool:
        place = len(self._chances)
        self.has_failed = sampled != self._tokens[place : place + 1] or not odds
        if not self.has_failed:
            self._chances.append((place, odds[0][sampled[0]]))
            self.mask = only(self._tokens[place + 1 : place + 2] or sampled, self._vocabulary)
        return not self.has_failed

    def hold(self, gain: list[int], may_hold: bool) -> tuple[list[int], Notes | None]:
        if may_hold:
            return [], None
        return self._tokens, Notes(chances=self._chances, steps=len(self._tokens))

    def validate_tokens(self, proposed: list[int]) -> list[int]:
        return []
