"""Writes the Lark grammar from which llguidance computes masks."""

import itertools
import json
import math
from collections.abc import Callable, Hashable

from ..terms.algebra import (
    ANY_TEXT,
    EMPTY_TEXT,
    NOTHING,
    Chars,
    Concat,
    Intersection,
    Not,
    Repeat,
    Term,
    Union,
    Words,
    chars,
    concat,
    memoized,
    negate,
    repeat,
    substitute,
)
from ..terms.assertions import Contextual
from ..terms.chars import ASCII, CharSet, partition

_ESCAPED = CharSet.between(0, 0x1F) | CharSet.of('"\\')
_ALL_ESCAPES = r'\\["\\bfnrt]|\\u00(?:0[0-7bef]|1[0-9a-f])'
_MANY_CUTS = 64
_MAX_INLINED = 1000
_SMALL_COUNT = 16
_MAX_ROUND_STATES = 64
_MAX_COUNT = 2048
"""Each character that llguidance counts adds states to its lexer, which has room for so many."""


class LarkWriter:
    """Collects definitions. A lexeme is written once, however often it is asked for."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._lexemes: dict[Hashable, str] = {}

    def new_name(self) -> str:
        return f"r{next(self._numbers)}"

    def rule(self, body: str, name: str | None = None) -> str:
        name = name or self.new_name()
        self._lines.append(f"{name}: {body or quote('')}")
        return name

    def either(self, options: list[str]) -> str | None:
        """One symbol for them all, if there are any."""
        if len(options) == 1 and " " not in options[0]:
            return options[0]
        return self.rule(" | ".join(options)) if options else None

    def lexeme(self, term: Term) -> str:
        """A terminal that matches at least the texts of `term`."""
        return self._term(_approximate(term, True), in_json=False)

    def json_string(self, term: Term) -> str:
        """A terminal that matches at least the texts of `term`, quoted and escaped."""
        return self._define((term, '"'), lambda: self._quoted(_approximate(term, True)))

    def json_literal(self, text: str) -> str:
        return quote(f'"{_escape(text)}"')

    def grammar(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines, ""])

    def _define(self, key: Hashable, body: Callable[[], str]) -> str:
        if key not in self._lexemes:
            self._lexemes[key] = self.rule(body(), f"T{next(self._numbers)}")
        return self._lexemes[key]

    def _quoted(self, term: Term) -> str:
        # llguidance skips most of the vocabulary only if the quotes are inside each conjunct.
        if isinstance(term, Words):
            return " | ".join(map(self.json_literal, term.rests()))
        if isinstance(term, Intersection):
            return " & ".join(map(self.json_string, term.members))
        if isinstance(term, Not):
            return f"{self.json_string(ANY_TEXT)} & ~{self.json_string(term.members[0])}"
        return f'"\\"" {self._term(term, in_json=True)} "\\""'

    def _term(self, term: Term, in_json: bool) -> str:
        return self._define((term, in_json), lambda: self._body(term, in_json))

    def _body(self, term: Term, in_json: bool) -> str:
        if isinstance(term, Words):
            return " | ".join(quote(_escape(t) if in_json else t) for t in term.rests())
        if regex := _as_regex(term, in_json):
            return f"/{regex}/"
        parts = [self._term(child, in_json) for child in term.children]
        if isinstance(term, Repeat):
            return parts[0] + counts(term.low, term.high)
        if isinstance(term, Not):
            return f"{self._term(ANY_TEXT, in_json)} & ~{parts[0]}"
        if isinstance(term, Concat | Union | Intersection):
            return {Concat: " ", Union: " | ", Intersection: " & "}[type(term)].join(parts)
        return '""' if term is EMPTY_TEXT else r"/[^\s\S]/"


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def counts(low: int, high: float) -> str:
    if high == math.inf:
        return {0: "*", 1: "+"}.get(low, f"{{{low},}}")
    return f"{{{low},{high}}}"


@memoized
def _as_regex(term: Term, in_json: bool) -> str | None:
    """llguidance reads one short regex much faster than a definition for each of its parts."""
    if isinstance(term, Chars):
        return _json_class(term.chars) if in_json else _class(term.chars)
    if not isinstance(term, Concat | Union | Repeat) or len(term.children) > _MAX_INLINED:
        return None
    found = ["" if each is EMPTY_TEXT else _as_regex(each, in_json) for each in term.children]
    if len(parts := [part for part in found if part is not None]) < len(found):
        return None
    if isinstance(term, Repeat):
        atom = parts[0] if isinstance(term.body, Chars | Union) else f"(?:{parts[0]})"
        regex = atom + counts(term.low, term.high)
    else:
        regex = f"(?:{'|'.join(parts)})" if isinstance(term, Union) else "".join(parts)
    return regex if len(regex) <= _MAX_INLINED else None


def _class(members: CharSet) -> str:
    ranges = [_char(a) if a == b else f"{_char(a)}-{_char(b)}" for a, b in members.ranges()]
    return ranges[0] if members.is_single else f"[{''.join(ranges)}]"


def _char(code: int) -> str:
    return chr(code) if code < 0x80 and chr(code).isalnum() else rf"\x{{{code:x}}}"


def _json_class(members: CharSet) -> str:
    raw, escaped = members - _ESCAPED, members & _ESCAPED
    spellings = [_class(raw)] if raw else []
    if escaped == _ESCAPED:
        spellings.append(_ALL_ESCAPES)
    else:
        codes = (code for first, last in escaped.ranges() for code in range(first, last + 1))
        spellings += [_escape(chr(code)).replace("\\", "\\\\") for code in codes]
    return f"(?:{'|'.join(spellings)})" if escaped else spellings[0]


@memoized
def _approximate(root: Term, from_above: bool) -> Term:
    """A superset or a subset of `root`, without what llguidance lacks or is slow at."""

    def replace(term: Term) -> Term | None:
        if isinstance(term, Repeat) and from_above and _MAX_COUNT < term.high < math.inf:
            return repeat(_approximate(term.body, True), min(term.low, _MAX_COUNT))
        if isinstance(term, Repeat) and from_above and _has_unclear_rounds(term):
            return _approximate(_without_counts(term), True)
        if isinstance(term, Not):
            return negate(_approximate(term.members[0], not from_above))
        if isinstance(term, Contextual):
            return concat(chars(term.first), term.without_assertions()) if from_above else NOTHING
        if isinstance(term, Chars) and not from_above and len(term.chars.cuts) > _MANY_CUTS:
            return chars(term.chars & ASCII)
        return None

    return substitute(root, replace)


def _has_unclear_rounds(term: Repeat) -> bool:
    """Whether it holds large counts, and a character can both go on with a round and begin one.

    Every way to count is then a state of llguidance's lexer, as in `(.{1,80}\\n?){1,300}`.
    """
    if term.high < 2 or term.body.least == term.body.most or _without_counts(term) is term:
        return False
    body = _without_counts(term.body)
    beginnings = CharSet.from_ranges(each for first in body.heads for each in first.ranges())
    queue = list(dict.fromkeys(body.after(block.pick()) for block in partition(body.heads)))
    for state in itertools.islice(queue, _MAX_ROUND_STATES):  # it grows meanwhile
        for block in partition(state.heads):
            if (following := state.after(block.pick())) is not NOTHING:
                if state.nullable and block & beginnings:
                    return True
                queue += [] if following in queue else [following]
    return False


def _without_counts(root: Term) -> Term:
    """A superset. Counts of an exact length stay, since they leave no doubt."""

    def replace(term: Term) -> Term | None:
        if isinstance(term, Not):
            return term
        if (
            isinstance(term, Repeat)
            and (term.high if term.high < math.inf else term.low) > _SMALL_COUNT
        ):
            is_exact = term.least == term.most
            return None if is_exact else repeat(_without_counts(term.body), min(term.low, 1))
        return None

    return substitute(root, replace)


def _escape(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
