"""Valid examples of a constraint, with no model."""

import random

from .constraint import Constraint
from .masks import rows

_MAX_TRIES = 24


def sample(constraint: Constraint, *, seed: int | None = None, max_tokens: int = 256) -> str:
    """A random valid answer of at most `max_tokens`. The same seed gives the same answer."""
    chance = random.Random(seed)
    processor = constraint.processor(max_tokens)
    tokens = processor.start()
    while not processor.finished:
        tokens += processor.advance(_pick(constraint, processor.mask(), chance))
    return constraint.vocabulary.decode(tokens)


def _pick(constraint: Constraint, mask: bytes, chance: random.Random) -> int:
    """Favours plain words and the ends of things: a uniform pick would hardly ever end a string."""
    vocabulary = constraint.vocabulary
    allowed = rows.allowed_tokens(rows.as_row(mask))
    if chance.random() < 0.25:
        closers = [*vocabulary.eos_tokens]
        closers += [token for mark in '"}],' for token in vocabulary.encode(mark)[:1]]
        if available := [token for token in closers if token in allowed]:
            return chance.choice(available)
    for _ in range(_MAX_TRIES):
        token = int(allowed[chance.randrange(len(allowed))])
        if vocabulary.token_bytes(token).strip().isalnum() or len(allowed) < 1000:
            break
    return token
