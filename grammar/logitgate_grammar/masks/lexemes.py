"""Divides a grammar into lexemes and rules without changing its language.

llguidance is fast inside a lexeme and slow between lexemes, so they should be long. But its lexer
is greedy: it ends a lexeme only when no candidate can take the next byte. With `[0-9]+` before
`"0"`, it never ends the first in time. So start from the longest lexemes, and cut any that could
run on past a place where a rival has to end.
"""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import or_

from ..terms.algebra import (
    NOTHING,
    Chars,
    Concat,
    Repeat,
    Rule,
    Term,
    Union,
    Words,
    chars,
    concat,
    digest_of,
    factors,
    literal,
    memoized,
    repeat,
    substitute,
    union,
    words,
)
from ..terms.assertions import unfold
from ..terms.chars import SPECIAL, CharSet, lead_bytes, partition
from ..tokens.vocabulary import Vocabulary
from .lark_writer import LarkWriter, counts

_MAX_PAIRS = 2000
_MAX_UNFOLDINGS = 2
_LARGE_COUNT = 32
_START = 1 << 256
_ANY_BYTE = _START - 1


class Embedded(Term):
    """A language whose rules are written already, and whose own lexemes end where they should."""

    __slots__ = ("opening", "rule")

    def __init__(self, rule: str, opening: CharSet) -> None:
        super().__init__(1, math.inf, (11, digest_of(rule)))
        self.rule = rule
        self.opening = opening

    def _first(self) -> list[CharSet]:
        return [self.opening]


@dataclass(frozen=True, slots=True)
class _Production:
    """How the parser, not the lexer, reads a term: options of sequences, so many times."""

    options: list[list[Term]]
    low: int = 1
    high: float = 1


def write_grammar(root: Term, vocabulary: Vocabulary, writer: LarkWriter) -> str:
    """Writes rules for `root`, and returns the name of the first."""
    division = _Division(root)
    while division.cut_conflicts():
        pass
    names = {term: _name(term, division, vocabulary, writer) for term in division.terms}
    for term in division.terms:
        if production := division.production(term):
            body = " | ".join(" ".join(names[t] for t in option) for option in production.options)
            if not production.low == production.high == 1:
                body = f"({body}){counts(production.low, production.high)}"
            writer.rule(body, names[term])
    return names[root]


def _name(term: Term, division: "_Division", vocabulary: Vocabulary, writer: LarkWriter) -> str:
    if division.production(term):
        return writer.new_name()
    if isinstance(term, Embedded):
        return term.rule
    if isinstance(term, Chars) and term.chars & SPECIAL:
        return writer.rule(" | ".join(f"<[{t}]>" for t in vocabulary.special_tokens(term.chars)))
    return writer.lexeme(term)


class _Division:
    """Neighbours are sets of first bytes of characters, held as the bits of an integer."""

    def __init__(self, root: Term) -> None:
        self._root = root
        self._productions: dict[Term, _Production | None] = {}
        self._regular: dict[Term, bool] = {}
        self._conflicts: dict[tuple[Term, Term, int], str | None] = {}
        self.terms: list[Term] = []

    def production(self, term: Term) -> _Production | None:
        if term not in self._productions:
            self._productions[term] = None if self._is_regular(term) else self._open(term)
        return self._productions[term]

    def cut_conflicts(self) -> bool:
        """Cuts each lexeme that could overrun another, and says if there was one."""
        self.terms = self._reachable()
        lexemes = [t for t in self.terms if self._is_regular(t) and not self.production(t)]
        if len(self.terms) == 1:
            return False
        firsts = {term: _first_bytes(term) for term in self.terms}
        # What can come just before each term, and just after it.
        before = self._spread(self._last_bytes(), backwards=False)
        after = self._spread(firsts, backwards=True)
        cuts = {}
        for long in (lexeme for lexeme in lexemes if lexeme.most > 1):
            rivals = (r for r in lexemes if firsts[r] & firsts[long] and before[r] & before[long])
            overrun = next(filter(None, (self._overrun(long, r, after[r]) for r in rivals)), None)
            if overrun and (production := _cut(long, overrun)):
                cuts[long] = production
        self._productions |= cuts
        return bool(cuts)

    def _is_regular(self, term: Term) -> bool:
        if term not in self._regular:
            special = isinstance(term, Chars) and bool(term.chars & SPECIAL)
            opaque = special or isinstance(term, Rule | Embedded)
            self._regular[term] = not opaque and all(map(self._is_regular, term.children))
        return self._regular[term]

    def _open(self, term: Term) -> _Production | None:
        """A production that keeps the regular pieces of `term` together."""
        if isinstance(term, Rule):
            return _Production([[term.body]])
        if isinstance(term, Concat):
            return _Production([self._runs(each) for each in self._joined_to_markers(term)])
        if isinstance(term, Union):
            return _Production(
                [[option] for option in self._by_kind(term) if option is not NOTHING]
            )
        if isinstance(term, Repeat):
            return self._open_repeat(term)
        if isinstance(term, Chars) and term.chars - SPECIAL:
            return _Production([[chars(term.chars - SPECIAL)], [chars(term.chars & SPECIAL)]])
        return None

    def _joined_to_markers(self, term: Term, depth: int = 0) -> list[Term]:
        """Text that lacks a marker cannot be cut, so it must share a lexeme with what ends it."""
        parts = list(factors(term))
        for index, (text, following) in enumerate(pairwise(parts), 1):
            is_uncuttable = not text.is_plain and self._is_regular(text)
            if is_uncuttable and not self._is_regular(following) and _can_unfold(following):
                front, back = parts[:index], parts[index + 1 :]
                branches = [concat(*front, branch, *back) for branch in unfold(following)]
                if depth == _MAX_UNFOLDINGS:
                    return branches
                return [each for b in branches for each in self._joined_to_markers(b, depth + 1)]
        return [term]

    def _runs(self, term: Term) -> list[Term]:
        runs: list[list[Term]] = []
        for factor in factors(term):
            if runs and self._is_regular(factor) and self._is_regular(runs[-1][-1]):
                runs[-1].append(factor)
            else:
                runs.append([factor])
        return [concat(*run) for run in runs]

    def _by_kind(self, term: Union) -> list[Term]:
        """The union of the regular options, then each of the others."""
        regular = union(member for member in term.members if self._is_regular(member))
        return [regular, *(member for member in term.members if not self._is_regular(member))]

    def _open_repeat(self, term: Repeat) -> _Production:
        if isinstance(term.body, Union) and term.low <= 1 and term.high == math.inf:
            regular, *others = self._by_kind(term.body)
            if regular is not NOTHING:  # text between elements then stays one lexeme
                element = concat(union(others), repeat(regular))
                from_text = [repeat(regular, term.low), repeat(element)]
                return _Production([from_text, [repeat(element, 1)]] if term.low else [from_text])
        return _Production([[term.body]], term.low, term.high)

    def _reachable(self) -> list[Term]:
        terms, seen = [self._root], {self._root}
        for term in terms:
            for option in (self.production(term) or _Production([])).options:
                fresh = [part for part in dict.fromkeys(option) if part not in seen]
                seen.update(fresh)
                terms += fresh
        return terms

    def _spread(self, edges: dict[Term, int], backwards: bool) -> dict[Term, int]:
        beside = dict.fromkeys(self.terms, 0) | {self._root: _START}
        stale = dict.fromkeys(reversed(self.terms))
        while stale:
            term, _ = stale.popitem()
            production = self.production(term) or _Production([])
            for option in production.options:
                current = beside[term] | (edges[term] if production.high > 1 else 0)
                for part in reversed(option) if backwards else option:
                    if current & ~beside[part]:
                        beside[part] |= current
                        stale[part] = None
                    current = edges[part] | (current if part.nullable else 0)
        return beside

    def _last_bytes(self) -> dict[Term, int]:
        lasts = {term: 0 if self.production(term) else _last_bytes(term) for term in self.terms}
        changed = True
        while changed:
            changed = False
            for term in reversed(self.terms):
                for option in (self.production(term) or _Production([])).options:
                    found = reduce(or_, (lasts[part] for part in _closers(option)), lasts[term])
                    changed |= found != lasts[term]
                    lasts[term] = found
        return lasts

    def _overrun(self, long: Term, rival: Term, after: int) -> str | None:
        key = long, rival, after
        if key not in self._conflicts:
            self._conflicts[key] = _find_overrun(_uncounted(long), _uncounted(rival), after)
        return self._conflicts[key]


def _can_unfold(term: Term) -> bool:
    """Unfolding a loop that can go round on no text would never end."""
    return isinstance(term, Union) or (isinstance(term, Repeat) and not term.body.nullable)


def _find_overrun(long: Term, rival: Term, after: int) -> str | None:
    """A match of `rival` plus a character that may follow it, with which `long` can begin."""
    queue = [(long, rival, "")]
    seen: set[tuple[Term, Term]] = set()  # without the start, to which a loop comes back with text
    for going, ending, text in queue:
        for block in partition(going.heads | ending.heads):
            char = block.pick()
            pair = going.after(char), ending.after(char)
            if pair[0] is NOTHING:
                continue
            overruns = text and ending.nullable and lead_bytes(block) & after
            if overruns or len(seen) > _MAX_PAIRS:
                return text + char
            if pair[1] is not NOTHING and pair not in seen:
                seen.add(pair)
                queue.append((*pair, text + char))
    return None


def _cut(term: Term, overrun: str) -> _Production | None:
    """Takes `term` apart as little as it can, at the last character of `overrun`."""
    if isinstance(term, Repeat):
        return _Production([[term.body]], term.low, term.high)
    if isinstance(term, Words):
        common, texts = overrun[:-1], term.rests()
        rests = words(text[len(common) :] for text in texts if text.startswith(common))
        others = words(text for text in texts if not text.startswith(common))
        if common and rests is not NOTHING:
            options = [[literal(common), rests], [others]]
            return _Production([option for option in options if NOTHING not in option])
        return _Production([[*map(literal, text)] or [literal("")] for text in texts])
    if isinstance(term, Union):
        guilty = [m for m in term.members if _uncounted(m).after(overrun) is not NOTHING]
        guilty = guilty or list(term.members)
        innocent = union(member for member in term.members if member not in guilty)
        return _Production([[option] for option in (*guilty, innocent) if option is not NOTHING])
    if isinstance(term, Concat):
        parts = term.children
        heads = (_uncounted(concat(*parts[: end + 1])) for end in range(len(parts)))
        guilty_at = next((i for i, h in enumerate(heads) if h.after(overrun) is not NOTHING), 0)
        if not (guilty_at or parts[0].is_plain or _cut(parts[0], overrun)):
            return None  # free text would overrun alone too, and lose the marker that ends it
        return _Production([[concat(*parts[: guilty_at or 1]), concat(*parts[guilty_at or 1 :])]])
    return None


@memoized
def _uncounted(root: Term) -> Term:
    """A superset with few states, since large counts would make the search for overruns long."""

    def replace(term: Term) -> Term | None:
        if not term.is_plain:
            return term
        if isinstance(term, Repeat) and term.high > _LARGE_COUNT:
            return repeat(_uncounted(term.body), min(term.low, 1))
        return None

    return substitute(root, replace)


def _closers(sequence: list[Term] | tuple[Term, ...]) -> list[Term]:
    """The terms that can hold the last character."""
    solid = (index for index in reversed(range(len(sequence))) if not sequence[index].nullable)
    return list(sequence[next(solid, 0) :])


def _first_bytes(term: Term) -> int:
    return reduce(or_, map(lead_bytes, term.heads), 0)


@memoized
def _last_bytes(term: Term) -> int:
    if isinstance(term, Embedded) or not term.is_plain:
        return _ANY_BYTE
    if isinstance(term, Words):
        return lead_bytes(CharSet.of(text[-1] for text in term.rests() if text))
    parts = _closers(term.children) if isinstance(term, Concat) else term.children
    return reduce(or_, map(_last_bytes, parts), 0) if parts else _first_bytes(term)
