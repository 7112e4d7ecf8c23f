"""A job that only asks how likely some tokens are, as the engine's loop sees it."""

from collections.abc import Sequence

from logitgate.engine.slices import Account
from logitgate_grammar import Vocabulary
from logitgate_grammar.masks.rows import only


class Weighing:
    """Stands in for a `HostedProcessor`, for one step under a fixed mask.

    vLLM takes logprobs after the mask, so the best few are those of the very tokens. Its own
    `logprob_token_ids` takes only 128.
    """

    jumps = has_failed = is_weighed = False
    late = report = None

    def __init__(self, tokens: Sequence[int], vocabulary: Vocabulary) -> None:
        self.mask = only(tokens, vocabulary)
        self.account = Account()

    def masks(self, drafted: int) -> list[bytes]:
        return [self.mask] * (drafted + 1)

    def jump_chance(self) -> float:
        return 0

    def advance(self, *_: object) -> bool:
        return True

    def hold(self, gain: list[int], may_hold: bool) -> tuple[list[int], None]:
        return gain, None

    def validate_tokens(self, proposed: list[int]) -> list[int]:
        return []
