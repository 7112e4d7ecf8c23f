"""The keys that an object may have: its named ones in order, and others after the required."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from functools import cached_property

from ...terms.algebra import ANY_TEXT, Term, intersect, negate
from ...terms.search import is_proven_empty
from ...work import spend
from ..shapes.containers import KeyRule, ObjectShape
from ..shapes.nodes import NEVER, Node, all_of
from ..shapes.values import escape

_MAX_ORDERED_OPTIONS = 512


class KeyTable:
    """A position is an index into `names`: that of the first key which can still be written."""

    def __init__(self, shape: ObjectShape) -> None:
        self.shape = shape
        self.names = shape.names
        self.index = {name: index for index, name in enumerate(self.names)}
        self.nodes = [shape.node_at(name) for name in self.names]
        self.required = sorted(self.index[name] for name in shape.required)
        self.is_wide = len(self.names) - len(self.required) > _MAX_ORDERED_OPTIONS
        """If so, masks leave the order of keys to the recogniser. Each would cost at every step."""
        self.closings: dict[Hashable, bytes | None] = {}

    def next_required(self, position: int) -> int:
        """The furthest that a key can skip ahead. Past the names, other keys are allowed."""
        at = bisect_left(self.required, position)
        return self.required[at] if at < len(self.required) else len(self.names)

    def beginning_with(self, written: bytes) -> Iterator[int]:
        for at in range(bisect_left(self._spelled, (written,)), len(self._spelled)):
            spelling, index = self._spelled[at]
            if not spelling.startswith(written):
                return
            yield index

    @cached_property
    def _spelled(self) -> list[tuple[bytes, int]]:
        return sorted((escape(name), index) for index, name in enumerate(self.names))

    @cached_property
    def regions(self) -> list[tuple[Term, Node]]:
        """The other keys, divided by the rules that cover them, each with its values."""
        regions: list[tuple[Term, list[Node]]] = [(ANY_TEXT, [])]
        for rule in sorted(self.shape.rules, key=lambda rule: rule.node is not NEVER):
            regions = [part for region in regions for part in _divide(*region, rule)]
        return [(keys, all_of(nodes)) for keys, nodes in regions]


def _divide(keys: Term, nodes: list[Node], rule: KeyRule) -> Iterator[tuple[Term, list[Node]]]:
    spend(1 if rule.keys is ANY_TEXT else 2000)
    inside, outside = intersect(keys, rule.keys), intersect(keys, negate(rule.keys))
    if is_proven_empty(outside):
        inside = keys
    elif is_proven_empty(inside):
        yield keys, nodes
        return
    else:
        yield outside, nodes
    if rule.node is not NEVER:
        yield inside, [*nodes, rule.node]
