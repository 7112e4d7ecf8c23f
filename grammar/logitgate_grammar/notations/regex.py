"""Parses ECMA-262 regular expressions, and the forms of other dialects that have one meaning."""

import math
import re

from ..errors import ConstraintError
from ..terms.algebra import (
    ANY_TEXT,
    Chars,
    Term,
    chars,
    concat,
    literal,
    memoized,
    optional,
    repeat,
    union,
)
from ..terms.assertions import (
    END,
    START,
    Ahead,
    Behind,
    Reluctant,
    anchor_end,
    first_match,
    resolve,
)
from ..terms.chars import UNICODE, CharSet
from ..terms.search import shortest
from .classes import DOT, CharClass, read_class, read_escape, shorthand
from .scanning import MAX_DEPTH, SIMPLE_COUNTS, PatternText, pattern_warnings, slash_hint

_QUANTIFIER = re.compile(r"([*+?])|\{([0-9]{1,9})(,([0-9]{0,9}))?\}")
_GROUP = re.compile(r"\?(?:(=|!|<=|<!)|P?<[^\W\d][\w$]*>|([a-z]*)(?:-([a-z]+))?([:)]))")
_QUOTATION = re.compile(r"\\Q(.*?)(?:\\E|\Z)", re.DOTALL)
_IGNORED = re.compile(r"(?:\(\?#[^)]*\)|\\Q(?:\\E|\Z))*")
_REFUSED = {
    _QUANTIFIER: (
        "nothing to repeat; put a backslash before a plain mark, and leave out the + of a "
        "possessive count"
    ),
    re.compile(r"\{,[0-9]*\}"): "dialects read {,n} differently; write {0,n}",
    re.compile(r"\{[0-9]{10,}(,[0-9]*)?\}|\{[0-9]+,[0-9]{10,}\}"): "this count is too large",
    re.compile(r"\{ *+([0-9]++ *+(, *+[0-9]*+)?|, *+[0-9]++) *+\}"): (
        r"dialects differ on spaces in a count; leave them out, or write \{ for the character"
    ),
    re.compile(r"\\[bB]\{(start|end)(-half)?\}"): r"write \b for either edge of a word",
    re.compile(r"\(\?>"): "atomic groups are not supported; write (?:...)",
}
_ANY_REFUSED = re.compile("|".join(syntax.pattern for syntax in _REFUSED))


@memoized
def parse_pattern(
    pattern: str, *, anywhere: bool = False, surely: bool = True, alphabet: CharSet = UNICODE
) -> Term:
    """The texts that match `pattern` whole, or in which it matches `anywhere`.

    JavaScript and Python disagree on some, over `\\d` or `$` for instance. Those are left out if
    `surely`, and else included, which is what a negation needs.
    """
    return resolve(_Parser(pattern, surely, alphabet).parse(), anywhere)


@memoized
def parse_terminal(pattern: str, surely: bool, alphabet: CharSet) -> Term:
    """Like `parse_pattern`, for a lexer: there, a lazy count decides where a match ends."""
    return resolve(first_match(_Parser(pattern, surely, alphabet, True).parse()), anywhere=False)


def parse_regex(pattern: str, alphabet: CharSet, warnings: list[str]) -> Term:
    """A pattern that is the whole constraint."""
    term = parse_pattern(pattern, alphabet=alphabet)
    if (hint := slash_hint(pattern)) and shortest(term) is None:
        raise ConstraintError(f"The pattern is unsatisfiable. {hint}")
    warnings += pattern_warnings(pattern)
    return term


def pattern_matches(pattern: str, text: str) -> bool:
    """Whether `text` satisfies a JSON Schema `pattern`. It never backtracks."""
    return parse_pattern(pattern, anywhere=True).matches(text)


class _Parser:
    def __init__(
        self, pattern: str, surely: bool, alphabet: CharSet, heeds_laziness: bool = False
    ) -> None:
        self._text = PatternText(pattern)
        self._heeds_laziness = heeds_laziness
        self._depth = 0
        self._surely = surely
        self._alphabet = alphabet
        self._flags: set[str] = set()

    def parse(self) -> Term:
        term = self._alternatives()
        if not self._text.is_over:
            self._text.fail("this ')' closes no group")
        return term

    def _alternatives(self) -> Term:
        branches = [self._sequence()]
        while self._text.take("|"):
            branches.append(self._sequence())
        return union(branches)

    def _sequence(self) -> Term:
        terms: list[Term] = []
        self._text.match(_IGNORED)
        while not (self._text.is_over or self._text.sees(("|", ")"))):
            *front, last = self._quotation() or [self._atom()]
            terms += *front, self._quantified(last)
            self._text.match(_IGNORED)
        return concat(*terms)

    def _quotation(self) -> list[Term]:
        found = self._text.match(_QUOTATION)
        return [self._chars(self._cased(char)) for char in found[1]] if found else []

    def _quantified(self, term: Term) -> Term:
        self._text.match(_IGNORED)
        if not (found := self._text.match(_QUANTIFIER)):
            return term
        low, high = SIMPLE_COUNTS[found[1]] if found[1] else _counts(found)
        if low > high:
            self._text.fail(f"the counts in {found[0]} are out of order")
        if self._text.take("?") and self._heeds_laziness:
            return concat(repeat(term, low, low), Reluctant(term, high - low))
        return repeat(term, low, high)

    def _atom(self) -> Term:
        if self._text.peek(_ANY_REFUSED):
            self._text.fail(
                next(why for syntax, why in _REFUSED.items() if self._text.peek(syntax))
            )
        if anchor := self._anchor():
            return anchor
        if self._text.take("("):
            return self._group()
        if self._text.take("["):
            return self._chars(read_class(self._text, ignoring_case="i" in self._flags))
        if self._text.take("."):
            return self._chars(CharClass.plain(UNICODE) if "s" in self._flags else DOT)
        if self._text.take("\\"):
            return self._chars(self._cased(read_escape(self._text, in_class=False)))
        return self._chars(self._cased(self._text.next("the pattern ends too soon")))

    def _chars(self, members: CharClass) -> Term:
        return chars(members.read(self._surely) & self._alphabet)

    def _cased(self, members: CharClass | str) -> CharClass:
        if isinstance(members, CharClass):
            return members
        return CharClass.plain(CharSet.of(members), ignoring_case="i" in self._flags)

    def _anchor(self) -> Term | None:
        if self._text.take("^") or self._text.take("\\A"):
            return START
        if self._text.take("\\Z") or self._text.take("\\z"):
            return END
        if self._text.take("$"):  # Python's also matches before a last newline
            return END if self._surely else union([END, Ahead(literal("\n"))])
        if self._text.take("\\b"):
            return self._boundary(wanted=True)
        return self._boundary(wanted=False) if self._text.take("\\B") else None

    def _boundary(self, wanted: bool) -> Term:
        word, other = shorthand("w").read(self._surely), shorthand("W").read(self._surely)
        word_next = Ahead(concat(chars(word), ANY_TEXT))
        other_next = Ahead(optional(concat(chars(other), ANY_TEXT)))
        return union(
            [
                concat(Behind(word, at_start=False), other_next if wanted else word_next),
                concat(Behind(other, at_start=True), word_next if wanted else other_next),
            ]
        )

    def _group(self) -> Term:
        outer_flags, look = set(self._flags), ""
        if self._text.sees("?"):
            found = self._text.match(_GROUP) or self._text.fail(
                "this kind of group is not supported"
            )
            self._set_flags(found[2] or "", found[3] or "")
            if found[4] == ")":
                return concat()
            look = found[1] or ""
        body = self._group_body(negated=look.endswith("!"))
        self._flags = outer_flags
        if look.startswith("<"):
            return self._lookbehind(body, negated=look == "<!")
        return Ahead(anchor_end(body, ANY_TEXT), negated=look == "!") if look else body

    def _set_flags(self, added: str, removed: str) -> None:
        if unknown := set(added + removed) - set("isu"):
            self._text.fail(f"the flag '{min(unknown)}' is not supported; only i, s and u are")
        self._flags = (self._flags | set(added)) - set(removed)

    def _group_body(self, negated: bool) -> Term:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._text.fail(f"groups are nested more than {MAX_DEPTH} deep")
        self._surely ^= negated
        body = self._alternatives()
        self._surely ^= negated
        self._depth -= 1
        return body if self._text.take(")") else self._text.fail("a group is not closed")

    def _lookbehind(self, body: Term, negated: bool) -> Term:
        if not isinstance(body, Chars):
            self._text.fail("a lookbehind can test one character only")
        return Behind(~body.chars if negated else body.chars, at_start=negated)


def _counts(found: re.Match[str]) -> tuple[int, float]:
    low = int(found[2])
    return low, low if not found[3] else int(found[4]) if found[4] else math.inf
