"""Token masks, as rows of bits."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..tokens.vocabulary import Vocabulary

Row = NDArray[np.int32]


def new_row(vocabulary: Vocabulary) -> Row:
    return np.zeros(mask_bytes(vocabulary) // 4, np.int32)


def mask_bytes(vocabulary: Vocabulary) -> int:
    return 4 * -(-vocabulary.size // 32)


def fill(row: Row, mask: bytes) -> None:
    row.data.cast("B")[:] = mask[: row.nbytes]


def allows(row: Row, token: int) -> bool:
    return bool(row[token >> 5] >> (token & 31) & 1)


def allow(row: Row, tokens: Iterable[int]) -> None:
    octets = row.data.cast("B")
    for token in tokens:
        octets[token >> 3] |= 1 << (token & 7)


def forbid(row: Row, tokens: Iterable[int]) -> None:
    octets = row.data.cast("B")
    for token in tokens:
        octets[token >> 3] &= ~(1 << (token & 7))


def allowed_tokens(row: Row) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))


def few_allowed_tokens(row: Row, limit: int) -> Sequence[int] | None:
    """The allowed tokens, or None if there are more than `limit`."""
    if np.count_nonzero(row) > limit:
        return None
    used = np.flatnonzero(row)
    bits = np.flatnonzero(np.unpackbits(row[used].view(np.uint8), bitorder="little"))
    return None if len(bits) > limit else (used[bits >> 5] * 32 + (bits & 31)).tolist()
