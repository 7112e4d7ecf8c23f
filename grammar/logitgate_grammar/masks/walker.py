"""Masks from a walk over the vocabulary: within a quote, and where llguidance is slow.

llguidance knows nothing of the passages, so within a quote its masks are cut down.

An ambiguous grammar costs llguidance's parser more at every step. Our states merge where parses
converge, so they recur, and their masks can be kept.
"""

import threading
from weakref import proxy

import numpy as np
from numpy.typing import NDArray

from ..memory import Cache
from ..passages import BARRIER_BYTE, Quotation
from ..state import State
from ..terms.chars import SPECIAL
from ..terms.state import TextState
from ..tokens.vocabulary import Trie, Vocabulary
from .rows import packed

_STATE_BYTES = 2500
_UNKNOWN, _DEAD = -1, 0
_Indices = NDArray[np.intp]


def quoting_mask(quotation: Quotation, vocabulary: Vocabulary) -> bytes:
    """The tokens that go on as the passages do, or that close the quote where a word ends."""
    occurrences, pending, spell, closers = quotation
    trie, spelled = vocabulary.trie, occurrences.passages.spelled(spell)
    places = spelled.offsets[occurrences.places]
    for byte in pending:
        places = places[spelled.data[places] == byte] + 1
    alive, nodes = np.zeros(len(trie.byte), bool), np.zeros(len(places), np.intp)
    at_word_ends = [nodes[:0]]
    while len(nodes):
        at_word_ends.append(nodes[spelled.ends_word[places]])
        following = spelled.data[places]
        nodes = trie.child(nodes, following)
        goes_on = (nodes > 0) & (following != BARRIER_BYTE)
        nodes, places = nodes[goes_on], places[goes_on] + 1
        alive[nodes] = True
    closing = np.unique(np.concatenate(at_word_ends))
    for byte in closers:
        _mark_subtrees(trie, trie.child(closing, byte), alive)
    return packed(alive[trie.node_of_token])


def _mark_subtrees(trie: Trie, roots: NDArray[np.intp], alive: NDArray[np.bool_]) -> None:
    nodes = roots[roots > 0]
    while len(nodes):
        alive[nodes] = True
        nodes = trie.children(nodes)


class TrieWalker(Cache):
    """Runs a lazily built transition table over all tokens at once, one byte deep at a time."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._trie = vocabulary.trie
        self._table = _Table(self)
        self._lock = threading.Lock()

    def _forget(self) -> None:
        self._table = _Table(self)  # a walk that is under way keeps the old one

    def mask(self, state: TextState) -> bytes:
        """One bit per token, in whole 32-bit words."""
        trie = self._trie
        alive = np.zeros(len(trie.byte), bool)
        with self._lock:
            table = self._table
            nodes, states = np.array([0]), np.array([table.number(state)])
            while len(nodes):
                fanout, nodes = trie.fanout[nodes], trie.children(nodes)
                states = table.step((states * 256).repeat(fanout) + trie.byte[nodes])
                living = states.nonzero()
                nodes, states = nodes[living], states[living]
                alive[nodes] = True
        return packed(alive[trie.node_of_token])


class _Table:
    def __init__(self, cache: Cache) -> None:
        self._cache = proxy(cache)
        self._states: list[TextState | None] = [None]
        self._numbers: dict[TextState | None, int] = {None: _DEAD}
        self._cells = np.full(256 * 16, _UNKNOWN, np.int32)

    def step(self, cells: _Indices) -> NDArray[np.int32]:
        for cell in set(cells[self._cells[cells] == _UNKNOWN].tolist()):
            state = self._states[cell >> 8]
            number = self.number(state and state.feed(bytes([cell & 255])))
            self._cells[cell] = number
        return self._cells[cells]

    def number(self, state: TextState | None) -> int:
        number = self._numbers.setdefault(state, len(self._states))
        if number == len(self._states):
            self._states.append(state)
            self._cache.grow(_STATE_BYTES)
            if 256 * number == len(self._cells):
                self._cells = np.append(self._cells, np.full_like(self._cells, _UNKNOWN))
            assert state is not None
            self._cells[256 * number : 256 * (number + 1)][~state.first_bytes()] = _DEAD
        return number


def by_first_byte(state: State, vocabulary: Vocabulary) -> bytes:
    """The last resort, for any state: a mask so loose that vetoes must do the rest."""
    possible = np.array([state.feed(bytes([byte])) is not None for byte in range(256)] + [False])
    allowed = possible[vocabulary.first_bytes]
    for token in vocabulary.special_tokens(SPECIAL):
        allowed[token] = state.feed(vocabulary.pieces[token]) is not None
    return packed(allowed)
