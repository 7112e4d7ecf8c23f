"""Anchors, word boundaries and lookarounds: conditions on the text around a position.

A term that holds them means nothing by itself. `resolve` turns a whole pattern into a real one.
"""

import math
from collections.abc import Hashable, Iterable

from .algebra import (
    ANY_TEXT,
    EMPTY_TEXT,
    NOTHING,
    Chars,
    Concat,
    Repeat,
    Term,
    Union,
    Words,
    concat,
    factors,
    intersect,
    literal,
    negate,
    options,
    repeat,
    split,
    substitute,
    union,
    walk,
    words,
)
from .chars import CharSet


class Assertion(Term):
    __slots__ = ()

    def __init__(self, form: Hashable) -> None:
        super().__init__(0, 0, form, is_plain=False)
        self.nullable = False  # so that nothing is simplified as if it always held


class Behind(Assertion):
    """The previous character is one of `chars`, or there is none and `at_start` allows that."""

    __slots__ = ("at_start", "chars")

    def __init__(self, chars: CharSet, at_start: bool) -> None:
        super().__init__((7, chars.cuts, at_start))
        self.chars = chars
        self.at_start = at_start


class Ahead(Assertion):
    """All the remaining text matches `rest`, or does not if `negated`."""

    __slots__ = ("negated", "rest")

    def __init__(self, rest: Term, negated: bool = False) -> None:
        super().__init__((8, rest.digest, negated))
        self.rest = rest
        self.negated = negated

    @property
    def children(self) -> tuple[Term, ...]:
        return (self.rest,)


class Reluctant(Assertion):
    """`body` up to `high` times, and no more once the rest of the pattern can match."""

    __slots__ = ("body", "high")

    def __init__(self, body: Term, high: float) -> None:
        super().__init__((11, body.digest, high))
        self.body = body
        self.high = high
        self.most = math.inf

    @property
    def children(self) -> tuple[Term, ...]:
        return (self.body,)


START = Behind(CharSet(), at_start=True)
END = Ahead(EMPTY_TEXT)


class Contextual(Term):
    """One character and then `tail`, whose assertions are settled once that character is known."""

    __slots__ = ("_context", "first", "tail")

    def __init__(self, first: CharSet, tail: Term, context: "_Context") -> None:
        super().__init__(
            1 + tail.least, 1 + tail.most, (9, first.cuts, tail.digest), is_plain=False
        )
        self.first = first
        self.tail = tail
        self._context = context

    def without_assertions(self) -> Term:
        """A superset, for masks."""
        return substitute(self.tail, lambda t: EMPTY_TEXT if isinstance(t, Assertion) else None)

    def _derive(self, char: str) -> Term:
        return self._context.settle(self.tail, char) if char in self.first else NOTHING

    def _first(self) -> Iterable[CharSet]:
        return [self.first, *(chars & self.first for chars in self._context.behind)]


class _Context:
    def __init__(self, pattern: Term) -> None:
        self.behind = {term.chars for term in walk(pattern) if isinstance(term, Behind)}
        self._steps: dict[tuple[CharSet, Term], Term] = {}

    def settle(self, term: Term, previous: str, open_loops: tuple[Term, ...] = ()) -> Term:
        """`term`, the whole rest of a pattern, with the assertions at its front decided."""
        if term.is_plain:
            return term
        if term in open_loops:
            return NOTHING
        head, tail = split(term)
        if isinstance(head, Behind):
            holds = previous in head.chars if previous else head.at_start
            return self.settle(tail, previous, open_loops) if holds else NOTHING
        if isinstance(head, Ahead):
            rest = self.settle(head.rest, previous)
            return intersect(
                self.settle(tail, previous, open_loops), negate(rest) if head.negated else rest
            )
        if isinstance(head, Chars):
            key = head.chars, tail
            return self._steps.setdefault(key, Contextual(*key, self))
        branches = (concat(branch, tail) for branch in unfold(head))
        return union(self.settle(branch, previous, (*open_loops, term)) for branch in branches)


def unfold(term: Term) -> list[Term]:
    """Terms whose union is `term`, each with a simpler beginning."""
    if isinstance(term, Repeat):
        return [concat(term.body, term.remainder()), *([] if term.low else [EMPTY_TEXT])]
    if isinstance(term, Words):
        return [concat(literal(text[:1]), words([text[1:]])) for text in term.rests()]
    return list(options(term))


def first_match(term: Term, rest: Term = EMPTY_TEXT) -> Term:
    """Makes `x*?y` into `((?!y)x)*y`, which ends where a lexer would. `rest` follows `term`."""
    if not any(isinstance(each, Reluctant) for each in walk(term)):
        return term
    if isinstance(term, Reluctant):
        goes_on = Ahead(anchor_end(rest, ANY_TEXT), negated=True)
        return repeat(
            concat(goes_on, first_match(term.body, _greedy(concat(term, rest)))), 0, term.high
        )
    if isinstance(term, Concat):
        head = first_match(term.head, concat(_greedy(term.tail), rest))
        return concat(head, first_match(term.tail, rest))
    if isinstance(term, Ahead):
        return _greedy(term)
    if isinstance(term, Repeat):
        rest = concat(_greedy(repeat(term.body, 0, term.high - 1)), rest)
    return term.rebuild([first_match(child, rest) for child in term.children])


def _greedy(term: Term) -> Term:
    """Laziness does not change whether there is a match."""

    def replace(each: Term) -> Term | None:
        if isinstance(each, Ahead):
            return each if each is END else Ahead(_greedy(each.rest), each.negated)
        return repeat(_greedy(each.body), 0, each.high) if isinstance(each, Reluctant) else None

    return substitute(term, replace)


def resolve(pattern: Term, anywhere: bool) -> Term:
    """The texts that `pattern` matches whole, or in which it matches `anywhere`."""
    padding = ANY_TEXT if anywhere else EMPTY_TEXT
    term = _anchor_start(anchor_end(pattern, padding), padding)
    return _Context(term).settle(term, "")


def _anchor_start(term: Term, padding: Term) -> Term:
    """Takes out a leading `^`. Most patterns are then plain, and their masks exact."""
    head, tail = split(term)
    if head is START:
        return _anchor_start(tail, EMPTY_TEXT)
    if isinstance(head, Union) and not head.is_plain:
        return union(_anchor_start(concat(branch, tail), padding) for branch in head.members)
    return concat(padding, term)


def anchor_end(term: Term, padding: Term) -> Term:
    """Takes out a closing `$`, and appends `padding` wherever there was none."""
    *front, last = [*factors(term)] or [EMPTY_TEXT]
    if last is END:
        return anchor_end(concat(*front), EMPTY_TEXT)
    if isinstance(last, Ahead) and not last.negated and padding is ANY_TEXT:
        return concat(*front, last.rest)
    if isinstance(last, Union) and not last.is_plain:
        return concat(*front, union(anchor_end(branch, padding) for branch in last.members))
    if isinstance(last, Repeat) and last.high == 1 and not last.is_plain:
        return concat(*front, anchor_end(union(unfold(last)), padding))
    return concat(term, padding)
