"""Masks that sequences under one constraint can share.

Within a string, a mask takes a walk over most of the vocabulary, and depends on little: the place
in the schema and the room that is left. A batch comes by the same few hundred of them.
"""

from collections.abc import Hashable
from weakref import WeakKeyDictionary

_MAX_BYTES = 64 << 20
_ENTRY_BYTES = 512


class MaskCache:
    """A grammar's masks go when it does. When it is full, it starts afresh."""

    def __init__(self) -> None:
        self._masks: WeakKeyDictionary[object, dict[Hashable, bytes]] = WeakKeyDictionary()
        self._bytes = 0

    def get(self, grammar: object, signature: Hashable) -> bytes | None:
        known = self._masks.get(grammar)
        return known.get(signature) if known else None

    def put(self, grammar: object, signature: Hashable, mask: bytes) -> None:
        if self._bytes > _MAX_BYTES:
            self._masks, self._bytes = WeakKeyDictionary(), 0
        self._masks.setdefault(grammar, {})[signature] = mask
        self._bytes += len(mask) + _ENTRY_BYTES
