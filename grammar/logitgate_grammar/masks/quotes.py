"""Masks within a quote. llguidance knows nothing of the passages, so its masks are cut down."""

import numpy as np
from numpy.typing import NDArray

from ..passages import BARRIER_BYTE, Quotation
from ..tokens.trie import Trie
from ..tokens.vocabulary import Vocabulary
from .rows import packed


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
