"""Links named rules into one term, of which derivatives can be taken."""

import contextlib
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from .algebra import (
    EMPTY_TEXT,
    NOTHING,
    Concat,
    Intersection,
    Repeat,
    Rule,
    Term,
    Union,
    concat,
    digest_of,
    literal,
    memoized,
    non_empty,
    repeat,
    substitute,
    union,
    walk,
)
from .search import shortest

_Key = TypeVar("_Key")
_Corner = TypeVar("_Corner", bound=Term)
Definitions = dict[str, Term]


class Reference(Term):
    """A rule's name, before linking."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__(1, 1, (10, digest_of(name)))
        self.name = name


def link(definitions: Definitions, root: str) -> Term:
    """The language of `root`. Rules without recursion are inlined, and so can become lexemes."""
    bodies = {name: _loop_own_tail(name, body) for name, body in definitions.items()}
    uses = {name: _names(body) for name, body in bodies.items()}
    linked: Definitions = {}
    for name in _free_of_cycles(uses):
        linked[name] = _replace(bodies.pop(name), linked)
    texts = _shortest_texts(bodies, linked, uses)
    rules = {name: Rule(name, text) for name, text in texts.items()}
    linked |= rules
    for name, rule in rules.items():
        rule.body = _replace(bodies[name], linked)
    _remove_left_recursion(rules.values())
    return linked.get(root, NOTHING)


@memoized
def leading(term: Term, kind: type[_Corner]) -> Mapping[_Corner, Term]:
    """Each term of this kind with which a linked term can begin, and what then follows it.

    It finds only those of unbounded length.
    """
    if isinstance(term, kind):
        return {term: EMPTY_TEXT}
    if isinstance(term, Rule):
        return leading(term.opening, kind)
    if isinstance(term, Intersection):  # only `non_empty` puts more than text in one
        beginnings = [(member, EMPTY_TEXT) for member in term.members]
    else:
        beginnings = _beginnings(term) if term.most == float("inf") else []
    corners: dict[_Corner, Term] = {}
    for child, tail in beginnings:
        _add_corners(corners, leading(child, kind), tail)
    return corners


def _names(body: Term) -> list[str]:
    return [term.name for term in walk(body) if isinstance(term, Reference)]


def _replace(body: Term, known: Definitions) -> Term:
    return substitute(
        body, lambda term: known.get(term.name, NOTHING) if isinstance(term, Reference) else None
    )


def _free_of_cycles(graph: Mapping[_Key, Iterable[_Key]]) -> list[_Key]:
    """The nodes from which no cycle can be reached, each after those that it points to."""
    sorter = TopologicalSorter(graph)
    with contextlib.suppress(CycleError):
        sorter.prepare()
    ordered: list[_Key] = []
    while ready := sorter.get_ready():
        ordered += ready
        sorter.done(*ready)
    return ordered


def _loop_own_tail(name: str, body: Term) -> Term:
    """Rewrites `a ::= x a | y` as `x* y`."""

    def divide(term: Term) -> tuple[Term, Term]:
        """What precedes a closing reference to the rule, and the matches with no such reference."""
        if isinstance(term, Reference) and term.name == name:
            return EMPTY_TEXT, NOTHING
        if isinstance(term, Concat):
            *front, last = term.children
            loop, exits = divide(last)
            return concat(*front, loop), concat(*front, exits)
        if isinstance(term, Union) or (isinstance(term, Repeat) and term.high == 1):
            halves = [divide(child) for child in term.children]
            return union(loop for loop, _ in halves), term.rebuild([rest for _, rest in halves])
        return NOTHING, term

    if name not in _names(body):
        return body
    loop, exits = divide(body)
    return concat(repeat(loop), exits)


def _shortest_texts(
    bodies: Definitions, linked: Definitions, uses: dict[str, list[str]]
) -> dict[str, str]:
    """The shortest match of each rule that has one, by iterating to a fixed point."""
    users: dict[str, list[str]] = {}
    for name in bodies:
        for used in uses[name]:
            users.setdefault(used, []).append(name)
    known, stale = dict(linked), dict.fromkeys(bodies)
    texts: dict[str, str] = {}
    while stale:
        name, _ = stale.popitem()
        text = shortest(_replace(bodies[name], known))
        if text is not None and (name not in texts or len(text) < len(texts[name])):
            texts[name], known[name] = text, literal(text)
            stale |= dict.fromkeys(users.get(name, ()))
    return texts


def _remove_left_recursion(rules: Iterable[Rule]) -> None:
    """Gives each rule an opening, by Gaussian elimination with `a ::= a x | y` read as `y x*`."""
    corners = {rule: dict(leading(rule.body, Rule)) for rule in rules}
    for rule in _free_of_cycles(corners):
        rule.opening = rule.body
        del corners[rule]
    for rule in corners:
        rule.opening = _opening(rule.body, corners)
        corners[rule] = {other: tail for other, tail in corners[rule].items() if other in corners}
    for rule, own in corners.items():
        loop = repeat(own.pop(rule, NOTHING))
        rule.opening = concat(rule.opening, loop)
        own.update({other: concat(tail, loop) for other, tail in own.items()})
        for user, used in corners.items():
            if tail := used.pop(rule, None):
                user.opening = union([user.opening, concat(rule.opening, tail)])
                _add_corners(used, own, tail)


def _add_corners(corners: dict[_Corner, Term], more: Mapping[_Corner, Term], tail: Term) -> None:
    for corner, rest in more.items():
        corners[corner] = union([corners.get(corner, NOTHING), concat(rest, tail)])


def _beginnings(term: Term) -> list[tuple[Term, Term]]:
    """Each child that can hold the first character, with what then follows it."""
    if isinstance(term, Concat):
        return [(term.head, term.tail), *([(term.tail, EMPTY_TEXT)] if term.head.nullable else [])]
    if isinstance(term, Repeat):
        return [(term.body, term.remainder())]
    return [(member, EMPTY_TEXT) for member in term.members] if isinstance(term, Union) else []


def _opening(term: Term, excluded: Mapping[Rule, object]) -> Term:
    """The matches of `term` whose first character comes from none of the `excluded` rules."""
    if not any(rule in excluded for rule in leading(term, Rule)):
        return non_empty(term)
    return union(concat(_opening(child, excluded), tail) for child, tail in _beginnings(term))
