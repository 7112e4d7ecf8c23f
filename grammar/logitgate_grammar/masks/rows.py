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
    row[:] = as_row(mask)[: len(row)]


def allows(row: Row, token: int) -> bool:
    return bool(row[token >> 5] >> (token & 31) & 1)


def allow(mask: bytearray, tokens: Iterable[int]) -> None:
    for token in tokens:
        mask[token >> 3] |= 1 << (token & 7)


def forbid(mask: bytearray, tokens: Iterable[int]) -> None:
    for token in tokens:
        mask[token >> 3] &= ~(1 << (token & 7))


def only(tokens: Iterable[int], vocabulary: Vocabulary) -> bytes:
    allow(mask := bytearray(mask_bytes(vocabulary)), tokens)
    return bytes(mask)


def packed(allowed: NDArray[np.bool_]) -> bytes:
    bits = np.packbits(allowed, bitorder="little").tobytes()
    return bits + bytes(-len(bits) % 4)


def as_row(mask: bytes | bytearray) -> Row:
    return np.frombuffer(mask, np.int32)


def allowed_tokens(row: Row) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))


def few_allowed_tokens(row: Row, limit: int) -> Sequence[int] | None:
    """The allowed tokens, or None if there are more than `limit`."""
    if np.count_nonzero(row) > limit:
        return None
    used = np.flatnonzero(row)
    bits = np.flatnonzero(np.unpackbits(row[used].view(np.uint8), bitorder="little"))
    return None if len(bits) > limit else (used[bits >> 5] * 32 + (bits & 31)).tolist()
