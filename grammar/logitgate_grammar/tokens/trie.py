"""A vocabulary as a trie, in arrays."""

import numpy as np
from numpy.typing import NDArray

_Nodes = NDArray[np.intp]


class Trie:
    """The prefixes of all tokens, by length and then in order, so that siblings are adjacent."""

    def __init__(self, pieces: list[bytes]) -> None:
        order = np.array(sorted(range(len(pieces)), key=pieces.__getitem__))
        lengths = np.fromiter(map(len, pieces), np.intp)
        starts, text = lengths.cumsum() - lengths, np.frombuffer(b"".join(pieces), np.uint8)
        self.node_of_token = np.zeros(len(pieces), np.intp)
        labels, parents, count = [np.zeros(1, np.intp)], [], 1
        for depth in range(lengths.max()):
            order = order[lengths[order] > depth]
            edges = self.node_of_token[order] * 256 + text[starts[order] + depth]
            is_new = np.diff(edges, prepend=-1) != 0
            self.node_of_token[order] = count + is_new.cumsum() - 1
            labels.append(edges[is_new] & 255)
            parents.append(edges[is_new] >> 8)
            count += len(parents[-1])
        self.byte = np.concatenate(labels)
        self.fanout = np.bincount(np.concatenate(parents), minlength=count)
        self.first_child = np.cumsum(self.fanout) - self.fanout + 1
        self._edges = np.concatenate(parents) * 256 + self.byte[1:]

    def children(self, nodes: _Nodes) -> _Nodes:
        """Those of each node in turn. There must be a node."""
        fanout = self.fanout[nodes]
        ends = fanout.cumsum()
        firsts: _Nodes = (self.first_child[nodes] - ends + fanout).repeat(fanout)
        return firsts + np.arange(int(ends[-1]))

    def child(self, nodes: _Nodes, byte: NDArray[np.uint8] | int) -> _Nodes:
        """Each node's child by that byte, or the root, which is 0, if it has none."""
        edges = nodes * 256 + byte
        places = self._edges.searchsorted(edges)
        return np.where(self._edges.take(places, mode="clip") == edges, places + 1, 0)
