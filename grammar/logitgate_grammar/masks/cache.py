"""Masks that sequences under one constraint can share.

Within a string, a mask takes a walk over most of the vocabulary, and depends on little: the place
in the schema and the room that is left. A batch comes by the same few hundred of them.
"""

from collections.abc import Hashable

from ..memory import Cache

_ENTRY_BYTES = 512


class MaskCache(Cache):
    def __init__(self) -> None:
        super().__init__()
        self._masks: dict[Hashable, bytes] = {}

    def _forget(self) -> None:
        self._masks = {}

    def get(self, signature: Hashable) -> bytes | None:
        return self._masks.get(signature)

    def put(self, signature: Hashable, mask: bytes) -> None:
        self._masks[signature] = mask
        self.grow(len(mask) + _ENTRY_BYTES)
