"""A job that only asks how likely some tokens are, as the engine's loop sees it."""

from collections.abc import Sequence

import msgspec

from logitgate.workers.messages import Notes, TopProbs
from logitgate_grammar import Vocabulary
from logitgate_grammar.masks.rows import only


class Scoring:
    """Stands in for a `HostedAnswer`. Its masks force the tokens, one in each step.

    vLLM's logprobs would not do. Those of an answer are taken after the mask, and those of a
    prompt bypass the prefix cache.
    """

    jumps = has_failed = is_late = was_late = False
    is_scored = True

    def __init__(self, tokens: Sequence[int], vocabulary: Vocabulary) -> None:
        self._tokens = list(tokens)
        self._vocabulary = vocabulary
        self._chances: list[tuple[int, float]] = []
        self.mask = only(tokens[:1], vocabulary)

    def runs_on(self, sampled: list[int], wanted: list[int]) -> bool:
        return False

    def submit(
        self, sampled: list[int], _: Sequence[int], top_probs: Sequence[TopProbs], __: object
    ) -> None:
        place = len(self._chances)
        self.has_failed = sampled != self._tokens[place : place + 1] or not top_probs
        if not self.has_failed:
            self._chances.append((place, top_probs[0][sampled[0]]))
            self.mask = only(self._tokens[place + 1 : place + 2] or sampled, self._vocabulary)

    def accept(self, sampled: list[int]) -> bool:
        return not self.has_failed

    def report(self, gain: list[int], may_hold: bool) -> tuple[list[int], str | None]:
        if may_hold:
            return [], None
        notes = Notes(chances=self._chances, steps=len(self._tokens))
        return self._tokens, msgspec.json.encode([notes]).decode()

    def jump_chance(self) -> float:
        return 0

    def verify(self, proposed: list[int]) -> None:
        """It takes no drafts."""

    def masks(self, proposed: list[int]) -> list[bytes]:
        return [self.mask]

    def sequels(self, masks: int) -> list[list[int]]:
        return []
