"""Makes a state of a composition's leaves, once as compiled and again for each set of passages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..passages import Passages
from ..state import Bind, State
from .state import ComposedState, Leaf


def link(leaves: Sequence[Leaf], first: Leaf) -> ComposedState:
    """Finds each leaf's way to the end of the answer."""
    texts = {
        start: next(start.endings(), None) for start in dict.fromkeys(each.start for each in leaves)
    }
    predecessors: dict[Leaf, list[Leaf]] = {}
    for leaf in leaves:
        leaf.rest = b"" if leaf.is_last else None
        for successor in leaf.successors:
            predecessors.setdefault(successor, []).append(leaf)
    improved = [leaf for leaf in leaves if leaf.is_last]
    for leaf in improved:  # it grows meanwhile
        if (text := texts[leaf.start]) is not None and leaf.rest is not None:
            for earlier in predecessors.get(leaf, ()):
                if earlier.rest is None or len(text) + len(leaf.rest) < len(earlier.rest):
                    earlier.rest = text + leaf.rest
                    improved.append(earlier)
    return ComposedState.at(first)


def link_quoting(
    leaves: Sequence[Leaf],
    first: Leaf,
    binders: Mapping[State, Bind],
    passages: Passages,
    warnings: list[str],
) -> ComposedState:
    """Links copies of the leaves, in which each start that has a binder is bound."""
    lacking: dict[State, list[str]] = {start: [] for start in binders}
    bound = {start: bind(passages, lacking[start]) for start, bind in binders.items()}
    warnings += with_places((each.name, w) for each in leaves for w in lacking.get(each.start, ()))
    copies = {leaf: replace(leaf, start=bound.get(leaf.start, leaf.start)) for leaf in leaves}
    for leaf in copies.values():
        leaf.successors = [copies[successor] for successor in leaf.successors]
    return link(list(copies.values()), copies[first])


def with_places(warnings: Iterable[tuple[str | None, str]]) -> list[str]:
    """Each warning after the parts that it is about. `body:a` reads as the body of 'a'."""
    labels: dict[tuple[str, str], dict[str, None]] = {}
    for name, warning in warnings:
        kind, _, label = (name or "").partition(":")
        labels.setdefault((kind, warning), {})[label] = None
    placed = []
    for (kind, warning), each in labels.items():
        named = ", ".join(repr(label) for label in each if label)
        place = f"{kind} of {named}" if named else kind
        placed.append(f"In the {place}: {warning}" if place else warning)
    return placed
