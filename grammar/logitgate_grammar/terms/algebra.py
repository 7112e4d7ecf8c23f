"""Languages as terms, matched by derivatives: what is left of a term after a character is a term.

Equal terms are one object that remembers its derivatives, so terms in use form an automaton that
is built only as far as answers reach. Counts are never unrolled. With `Rule`, a term is a set of
parser stacks, and the same code recognises context-free grammars.

Make terms with the functions at the end of this module, which keep them in normal form. That form
depends only on the terms that went in, and not on their order or on what was made before.
"""

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary
from zlib import crc32

from ..memory import Cache
from .chars import UNICODE, CharSet, block_of

_Function = TypeVar("_Function", bound=Callable[..., Any])

_TERM_BYTES, _MEMBER_BYTES, _ENTRY_BYTES = 800, 100, 60
_serials = itertools.count()
# Keys hold serial numbers, not terms: a key that reached its own value would keep it alive.
_interned: "WeakValueDictionary[Hashable, Term]" = WeakValueDictionary()
_BY_FORM = attrgetter("least", "digest")


class _Automata(Cache):
    """Some automata have no end of states. Those that no answer is in can be made again."""

    def __init__(self) -> None:
        super().__init__()
        self.memos: list[Any] = []

    def _forget(self) -> None:
        for memo in self.memos:
            memo.cache_clear()
        for reference in _interned.valuerefs():
            if (term := reference()) is not None:
                term._next, term.found = {}, {}


automata = _Automata()


def memoized(function: _Function) -> _Function:
    """For a cache that holds terms, which it must let go of when room runs out."""
    automata.memos.append(memo := lru_cache(maxsize=1024)(function))
    return cast("_Function", memo)


def digest_of(text: str) -> int:
    return crc32(text.encode("utf-8", "surrogatepass"))


class Term:
    """`least` and `most` bound the length of a match. `least` is exact if the term `is_plain`.

    `digest` is a hash of its form that is the same in every process, and `outline` one that
    leaves out the counts of its factors.
    """

    __slots__ = (
        "__weakref__",
        "_heads",
        "_next",
        "digest",
        "found",
        "is_plain",
        "least",
        "most",
        "nullable",
        "outline",
        "serial",
    )

    def __init__(self, least: float, most: float, form: Hashable, is_plain: bool = True) -> None:
        """`form` holds only numbers: the hash of a string differs between processes."""
        self.serial = next(_serials)
        self.digest = self.outline = hash(form)
        self.least = least
        self.most = most
        self.nullable = least == 0
        self.is_plain = is_plain
        self.found: dict[Hashable, tuple[str, int] | None] = {}  # the cache of `search`
        self._next: dict[str, Term] = {}
        self._heads: frozenset[CharSet] | None = None

    def after(self, text: str) -> "Term":
        """The language of what may follow `text`."""
        term = self
        for char in text:
            following = term._next.get(char)
            if following is None:
                following = term._next[char] = term._derive(char)
                automata.grow(_ENTRY_BYTES)
            term = following
        return term

    def alike(self, text: str) -> CharSet:
        """Any text of these characters that is as long as `text` has the same derivative."""
        term, alike = self, UNICODE
        for char in text:
            term, alike = term.after(char), alike & block_of(char, term.heads)
        return alike

    def matches(self, text: str) -> bool:
        return self.after(text).nullable

    @property
    def heads(self) -> frozenset[CharSet]:
        """Sets that cover every first character. Those in the same sets have one derivative."""
        if self._heads is None:
            self._heads = frozenset(self._first())
        return self._heads

    @property
    def children(self) -> tuple["Term", ...]:
        return ()

    def rebuild(self, children: list["Term"]) -> "Term":
        """The same operation on other children."""
        return self

    def _derive(self, char: str) -> "Term":
        return NOTHING

    def _first(self) -> Iterable[CharSet]:
        return (chars for child in self.children for chars in child.heads)


NOTHING = Term(math.inf, 0, 0)
EMPTY_TEXT = Term(0, 0, 1)


class Chars(Term):
    __slots__ = ("chars",)

    def __init__(self, chars: CharSet) -> None:
        super().__init__(1, 1, chars.cuts)
        self.chars = chars

    def _derive(self, char: str) -> Term:
        return EMPTY_TEXT if char in self.chars else NOTHING

    def _first(self) -> Iterable[CharSet]:
        return (self.chars,)


class Words(Term):
    """Sorted texts that share their first `depth` characters, which are already read: a trie."""

    __slots__ = ("depth", "words")

    def __init__(self, words: tuple[str, ...], depth: int) -> None:
        form = digest_of(words[0]), digest_of(words[-1]), len(words), sum(map(len, words)), depth
        super().__init__(min(map(len, words)) - depth, max(map(len, words)) - depth, form)
        self.words = words
        self.depth = depth

    def rests(self) -> list[str]:
        return [word[self.depth :] for word in self.words]

    def _derive(self, char: str) -> Term:
        at = itemgetter(slice(self.depth, self.depth + 1))
        start = bisect_left(self.words, char, key=at)
        kept = self.words[start : bisect_left(self.words, char + "\0", start, key=at)]
        if not kept:
            return NOTHING
        if len(kept[-1]) == self.depth + 1:
            return EMPTY_TEXT
        return _intern((self.serial, char), lambda: Words(kept, self.depth + 1), len(kept) // 12)

    def _first(self) -> Iterable[CharSet]:
        codes = {ord(word[self.depth]) for word in self.words if len(word) > self.depth}
        return (CharSet.between(code, code) for code in codes)


class Concat(Term):
    """A linked list: `head` is never a Concat, so stacks share their tails."""

    __slots__ = ("head", "tail")

    def __init__(self, head: Term, tail: Term) -> None:
        is_plain = head.is_plain and tail.is_plain
        form = head.digest, tail.digest
        super().__init__(head.least + tail.least, head.most + tail.most, form, is_plain)
        self.outline = hash((head.outline, tail.outline))
        self.nullable = head.nullable and tail.nullable
        self.head = head
        self.tail = tail

    @property
    def children(self) -> tuple[Term, ...]:
        return tuple(factors(self))

    def rebuild(self, children: list[Term]) -> Term:
        return concat(*children)

    def _derive(self, char: str) -> Term:
        stacks = [concat(rest, self.tail) for rest in options(self.head.after(char))]
        if self.head.nullable:
            stacks.append(self.tail.after(char))
        return union(stacks)

    def _first(self) -> Iterable[CharSet]:
        return self.head.heads | self.tail.heads if self.head.nullable else self.head.heads


class _Group(Term):
    __slots__ = ("members",)
    members: tuple[Term, ...]

    @property
    def children(self) -> tuple[Term, ...]:
        return self.members

    def _derive(self, char: str) -> Term:
        return self.rebuild([member.after(char) for member in self.members])


class Union(_Group):
    __slots__ = ()

    def __init__(self, members: tuple[Term, ...]) -> None:
        least, most = min(m.least for m in members), max(m.most for m in members)
        form = 2, *(m.digest for m in members)
        super().__init__(least, most, form, all(m.is_plain for m in members))
        self.nullable = any(m.nullable for m in members)
        self.members = members

    def rebuild(self, children: list[Term]) -> Term:
        return union(children)


class Intersection(_Group):
    __slots__ = ()

    def __init__(self, members: tuple[Term, ...]) -> None:
        form = 3, *(m.digest for m in members)
        super().__init__(max(m.least for m in members), min(m.most for m in members), form, False)
        self.members = members

    def rebuild(self, children: list[Term]) -> Term:
        return intersect(*children)


class Not(_Group):
    __slots__ = ()

    def __init__(self, body: Term) -> None:
        super().__init__(int(body.nullable), math.inf, (4, body.digest), False)
        self.members = (body,)

    def rebuild(self, children: list[Term]) -> Term:
        return negate(children[0])

    def _derive(self, char: str) -> Term:
        return super()._derive(char) if char in UNICODE else NOTHING

    def _first(self) -> Iterable[CharSet]:
        return self.members[0].heads | {UNICODE}


class Repeat(Term):
    __slots__ = ("body", "high", "low")

    def __init__(self, body: Term, low: int, high: float) -> None:
        most = body.most * high if body.most else 0
        super().__init__(body.least * low, most, (5, body.digest, low, high), body.is_plain)
        self.outline = hash((5, body.digest))
        self.nullable = low == 0
        self.body = body
        self.low = low
        self.high = high

    @property
    def children(self) -> tuple[Term, ...]:
        return (self.body,)

    def rebuild(self, children: list[Term]) -> Term:
        return repeat(children[0], self.low, self.high)

    def remainder(self) -> Term:
        """What is left after one round."""
        return repeat(self.body, max(self.low - 1, 0), self.high - 1)

    def _derive(self, char: str) -> Term:
        remainder = self.remainder()
        return union([concat(rest, remainder) for rest in options(self.body.after(char))])


class Rule(Term):
    """A name for a term that may refer to itself. Its shortest match is given, not derived.

    `opening` has the derivatives of `body` and no left recursion.
    """

    __slots__ = ("body", "opening")

    def __init__(self, name: str, shortest: str) -> None:
        super().__init__(len(shortest), math.inf, (6, digest_of(name)))
        self.found[0] = shortest, 0
        self.body = self.opening = NOTHING

    def _derive(self, char: str) -> Term:
        return self.opening.after(char)

    def _first(self) -> Iterable[CharSet]:
        return self.opening.heads


def _intern(key: Hashable, make: Callable[[], Term], members: int = 0) -> Term:
    term = _interned.get(key)
    if term is None:
        term = _interned.setdefault(key, make())  # another may have made it meanwhile
        automata.grow(_TERM_BYTES + _MEMBER_BYTES * members)
    return term


def chars(members: CharSet) -> Term:
    return _intern(members, lambda: Chars(members)) if members else NOTHING


def words(texts: Iterable[str]) -> Term:
    ordered = tuple(sorted(set(texts)))
    if not ordered or ordered == ("",):
        return EMPTY_TEXT if ordered else NOTHING
    return _intern(ordered, lambda: Words(ordered, 0), len(ordered))


def literal(text: str) -> Term:
    return chars(CharSet.of(text)) if len(text) == 1 else words([text])


def factors(term: Term) -> Iterator[Term]:
    while isinstance(term, Concat):
        yield term.head
        term = term.tail
    if term is not EMPTY_TEXT:
        yield term


def options(term: Term) -> tuple[Term, ...]:
    return term.members if isinstance(term, Union) else () if term is NOTHING else (term,)


def split(term: Term) -> tuple[Term, Term]:
    return (term.head, term.tail) if isinstance(term, Concat) else (term, EMPTY_TEXT)


def concat(*terms: Term) -> Term:
    if NOTHING in terms:
        return NOTHING
    tail = terms[-1] if terms else EMPTY_TEXT
    for head in reversed([factor for term in terms[:-1] for factor in factors(term)]):
        tail = _push(head, tail)
    return tail


def _push(head: Term, tail: Term) -> Term:
    if tail is EMPTY_TEXT:
        return head
    is_star = isinstance(head, Repeat) and (head.low, head.high) == (0, math.inf)
    if is_star and split(tail)[0] is head:
        return tail
    return _intern((head.serial, tail.serial), lambda: Concat(head, tail))


def union(terms: Iterable[Term]) -> Term:
    members = dict.fromkeys(option for term in terms for option in options(term))
    if len(members) < 2:
        return next(iter(members), NOTHING)
    return _intern(
        frozenset(m.serial for m in members), lambda: _factor(_widest(members)), len(members)
    )


def _widest(members: Iterable[Term]) -> list[Term]:
    """Merges members that differ only in counts, or nested counts would multiply the states."""
    alike: dict[int, list[Term]] = {}
    for member in sorted(members, key=_BY_FORM):
        others = alike.setdefault(member.outline, [])
        for other in others.copy():
            if merged := _merge_counts(member, other):
                member = merged
                others.remove(other)
        others.append(member)
    return list(dict.fromkeys(member for group in alike.values() for member in group))


def _merge_counts(first: Term, second: Term) -> Term | None:
    """Their union, if one covers the other or they differ in one count only."""
    front: list[Term] = []
    wider, narrower, differences = False, False, 0
    left, right = first, second
    while left is not right:
        (mine, left), (theirs, right) = split(left), split(right)
        if mine is not theirs:
            if not (isinstance(mine, Repeat) and isinstance(theirs, Repeat)):
                return None
            if mine.body is not theirs.body:
                return None
            if mine.low > theirs.high + 1 or theirs.low > mine.high + 1:
                return None
            wider |= mine.low < theirs.low or mine.high > theirs.high
            narrower |= mine.low > theirs.low or mine.high < theirs.high
            differences += 1
            mine = repeat(mine.body, min(mine.low, theirs.low), max(mine.high, theirs.high))
        front.append(mine)
    return None if wider and narrower and differences > 1 else concat(*front, left)


def _factor(members: Iterable[Term]) -> Term:
    """Merges the stacks that have one top, which keeps ambiguous grammars polynomial."""
    stacks: dict[Term, list[Term]] = {}
    ranges: list[tuple[int, int]] = []
    for member in members:
        if isinstance(member, Chars):
            ranges += member.chars.ranges()
        else:
            stacks.setdefault(split(member)[0], []).append(member)
    merged = [
        concat(top, union(split(stack)[1] for stack in same)) if len(same) > 1 else same[0]
        for top, same in stacks.items()
    ]
    merged += options(chars(CharSet.from_ranges(ranges)))
    if len(merged) == 1:
        return merged[0]
    merged.sort(key=_BY_FORM)
    # Not under the key of `union`, whose result for these members may be simpler still.
    return _intern(("|", *(m.serial for m in merged)), lambda: Union(tuple(merged)), len(merged))


def intersect(*terms: Term) -> Term:
    flat = (
        m for term in terms for m in (term.members if isinstance(term, Intersection) else (term,))
    )
    members = tuple(dict.fromkeys(member for member in flat if member is not ANY_TEXT))
    if len(members) < 2:
        return members[0] if members else ANY_TEXT
    if max(m.least for m in members) > min(m.most for m in members):
        return NOTHING
    if EMPTY_TEXT in members:
        return EMPTY_TEXT
    if any(isinstance(m, Not) and m.members[0] in members for m in members):
        return NOTHING
    return _intern(
        ("&", frozenset(m.serial for m in members)),
        lambda: Intersection(tuple(sorted(members, key=_BY_FORM))),
    )


def negate(term: Term) -> Term:
    if isinstance(term, Not):
        return term.members[0]
    if term is NOTHING:
        return ANY_TEXT
    if any(head is ANY_TEXT and tail.nullable for head, tail in map(split, options(term))):
        return NOTHING
    return _intern(("~", term.serial), lambda: Not(term))


def repeat(body: Term, low: int = 0, high: float = math.inf) -> Term:
    low = 0 if body.nullable else low
    if high == 0 or body is EMPTY_TEXT or (body is NOTHING and low == 0):
        return EMPTY_TEXT
    if body is NOTHING or low == high == 1:
        return body
    return _intern((body.serial, low, high), lambda: Repeat(body, low, high))


def optional(term: Term) -> Term:
    return union([EMPTY_TEXT, term])


def non_empty(term: Term) -> Term:
    return intersect(term, negate(EMPTY_TEXT)) if term.nullable else term


def without(texts: Iterable[str]) -> Term:
    """Any text in which none of `texts` occurs."""
    return negate(concat(ANY_TEXT, words(texts), ANY_TEXT))


def walk(root: Term) -> Iterator[Term]:
    """Each term within `root`, once. Rules are not entered."""
    seen, queue = {root}, [root]
    for term in queue:
        yield term
        fresh = [child for child in dict.fromkeys(term.children) if child not in seen]
        seen.update(fresh)
        queue += fresh


def substitute(root: Term, replace: Callable[[Term], Term | None]) -> Term:
    """`root` with each outermost term for which `replace` has an answer replaced."""
    done: dict[Term, Term] = {}

    def visit(term: Term) -> Term:
        if term not in done:
            done[term] = replace(term) or term.rebuild([visit(child) for child in term.children])
        return done[term]

    return visit(root)


ANY_CHAR = chars(UNICODE)
ANY_TEXT = repeat(ANY_CHAR)
