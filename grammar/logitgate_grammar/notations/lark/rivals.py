"""Gives lazy rules the precedence that llguidance's lexer gives them.

In `start: call* TEXT`, where a call begins with a lazy rule for any text up to `<call>`, the rules
alone would let `TEXT` match a broken call. The lexer ends every rival where a lazy rule matches.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...terms.algebra import (
    ANY_CHAR,
    NOTHING,
    Repeat,
    Term,
    Union,
    concat,
    intersect,
    literal,
    negate,
    repeat,
    union,
)
from ...terms.rules import Definitions, Reference
from ...terms.search import is_proven_empty
from ..scanning import Position

_Names = frozenset[str]
_END: _Names = frozenset([""])
"""Stands for whatever follows the rule in hand."""


@dataclass(frozen=True)
class Lexeme:
    """One use of a terminal, a token or a schema in a rule."""

    term: Term
    place: Position
    is_text: bool = True
    is_lazy: bool = False
    closing_text: str | None = None
    """Text that llguidance reads as one token, which the lexeme before it therefore cannot hold."""


def settle_rivals(rules: Definitions, lexemes: Mapping[str, Lexeme]) -> Definitions:
    """The term of each lexeme, less the matches that another lexeme would cut short."""
    terms = {name: lexeme.term for name, lexeme in lexemes.items()}
    if not any(lexeme.is_lazy or lexeme.closing_text for lexeme in lexemes.values()):
        return terms
    neighbours = _Neighbours(rules, lexemes)
    lazy = {name for name, each in lexemes.items() if each.is_lazy and not each.term.nullable}
    rivals: dict[str, set[str]] = defaultdict(set)
    for name, others in neighbours.rivals():
        rivals[name] |= others & lazy - {name}
    texts = {name: lexeme for name, lexeme in lexemes.items() if lexeme.is_text}
    for name, lexeme in texts.items():
        winners = union(lexemes[rival].term for rival in rivals[name])
        terms[name] = _less(lexeme.term, concat(winners, repeat(ANY_CHAR, int(lexeme.is_lazy))))
    yielding = {n for n, each in texts.items() if terms[n] is not each.term and not each.is_lazy}
    for name, lexeme in texts.items():
        if name in yielding and neighbours.after[name] & yielding:
            lexeme.place.fail(
                "this text yields to a lazy rule, and so cannot be followed by more such text; "
                "write `call* TEXT` for `(call | TEXT)*`"
            )
        closers = (lexemes[follower].closing_text for follower in neighbours.after[name])
        closed = union(literal(text) for text in closers if text)
        terms[name] = _less(terms[name], concat(repeat(ANY_CHAR), closed, repeat(ANY_CHAR)))
    return terms


def _less(term: Term, unwanted: Term) -> Term:
    """Most terms lose nothing, and stay plain."""
    is_apart = unwanted is NOTHING or is_proven_empty(intersect(term, unwanted))
    return term if is_apart else intersect(term, negate(unwanted))


class _Neighbours:
    """Which lexemes can begin at one position, and which can follow each, as a fixed point."""

    def __init__(self, rules: Definitions, lexemes: Mapping[str, Lexeme]) -> None:
        self._firsts: dict[str, _Names] = defaultdict(frozenset)
        for name, lexeme in lexemes.items():
            self._firsts[name] = _END | {name} if lexeme.term.nullable else frozenset([name])
        self.after: dict[str, _Names] = defaultdict(frozenset)
        self._choices: set[tuple[str, _Names]] = set()
        known = None
        while known != (self._firsts, self.after):
            known = dict(self._firsts), dict(self.after)
            for name, body in rules.items():
                self._firsts[name] |= self._expected(body, _END, name)

    def rivals(self) -> Iterator[tuple[str, _Names]]:
        """The followers of a rule are no rivals of each other: they may follow different uses."""
        for rule, choice in self._choices:
            inside = choice - _END
            outside = self.after[rule] if choice >= _END else frozenset()
            yield from ((name, inside | outside) for name in inside)
            yield from ((name, inside) for name in outside)

    def _expected(self, term: Term, after: _Names, rule: str) -> _Names:
        """The lexemes that can come first, if `term` is followed by one of `after`."""
        if isinstance(term, Reference):
            self.after[term.name] |= after - _END | self.after[rule] if after >= _END else after
            firsts = self._firsts[term.name]
            expected = firsts - _END | after if firsts >= _END else firsts
        elif isinstance(term, Union):
            expected = frozenset().union(*(self._expected(m, after, rule) for m in term.members))
        elif isinstance(term, Repeat):
            expected = self._expected(term.body, after, rule)
            if term.high > 1:
                expected = self._expected(term.body, after | expected, rule)
            expected = expected if term.low else expected | after
        else:
            expected = after
            for factor in reversed(term.children):
                expected = self._expected(factor, expected, rule)
        self._choices.add((rule, expected))
        return expected
