"""A vocabulary as a trie, in arrays."""

import numpy as np


class Trie:
    """The prefixes of all tokens, by length and then in order, so that siblings are adjacent."""

    def __init__(self, pieces: list[bytes]) -> None:
        prefixes = {piece[:end] for piece in pieces for end in range(len(piece) + 1)}
        nodes = sorted(sorted(prefixes), key=len)
        number = {prefix: index for index, prefix in enumerate(nodes)}
        self.byte = np.array([0, *(prefix[-1] for prefix in nodes[1:])])
        self.fanout = np.bincount([number[p[:-1]] for p in nodes[1:]], minlength=len(nodes))
        self.first_child = np.cumsum(self.fanout) - self.fanout + 1
        self.node_of_token = np.array([number[piece] for piece in pieces])
