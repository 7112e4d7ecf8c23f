"""Masks computed from the recogniser itself, for grammars on which llguidance is slow.

An ambiguous grammar costs llguidance's parser more at every step. Our states merge where parses
converge, so they recur, and their masks can be kept.
"""

import threading

import numpy as np
from numpy.typing import NDArray

from ..terms.state import TextState
from ..tokens.vocabulary import Vocabulary

_MAX_STATES = 16384
_UNKNOWN, _DEAD = -1, 0
_Indices = NDArray[np.intp]


class TrieWalker:
    """Runs a lazily built transition table over all tokens at once, one byte deep at a time."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._trie = vocabulary.trie
        self._lock = threading.Lock()
        self._reset()

    def _reset(self) -> None:
        self._states: list[TextState | None] = [None]
        self._numbers: dict[TextState | None, int] = {None: _DEAD}
        self._table = np.full(256 * 16, _UNKNOWN, np.int32)

    def mask(self, state: TextState) -> bytes:
        """One bit per token, in whole 32-bit words."""
        with self._lock:
            if len(self._states) > _MAX_STATES:
                self._reset()
            return self._walk(state)

    def _walk(self, start: TextState) -> bytes:
        trie = self._trie
        alive = np.zeros(len(trie.byte), bool)
        nodes, states = np.array([0]), np.array([self._number(start)])
        while len(nodes):
            fanout = trie.fanout[nodes]
            ends = fanout.cumsum()
            nodes = (trie.first_child[nodes] - ends + fanout).repeat(fanout) + np.arange(ends[-1])
            states = self._step((states * 256).repeat(fanout) + trie.byte[nodes])
            living = states.nonzero()
            nodes, states = nodes[living], states[living]
            alive[nodes] = True
        packed = np.packbits(alive[trie.node_of_token], bitorder="little").tobytes()
        return packed + bytes(-len(packed) % 4)

    def _step(self, cells: _Indices) -> NDArray[np.int32]:
        for cell in set(cells[self._table[cells] == _UNKNOWN].tolist()):
            state = self._states[cell >> 8]
            number = self._number(state and state.feed(bytes([cell & 255])))
            self._table[cell] = number
        return self._table[cells]

    def _number(self, state: TextState | None) -> int:
        number = self._numbers.setdefault(state, len(self._states))
        if number == len(self._states):
            self._states.append(state)
            if 256 * number == len(self._table):
                self._table = np.append(self._table, np.full_like(self._table, _UNKNOWN))
            assert state is not None
            self._table[256 * number : 256 * (number + 1)][~state.first_bytes()] = _DEAD
        return number
