"""Compiles any source, single or composed, to a recogniser and a grammar for masks."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..arguments.compiler import compile_arguments
from ..errors import ConstraintError
from ..json_schema.compiler import compile_json_schema
from ..masks.lark_writer import LarkWriter, quote
from ..masks.lexemes import Embedded, write_grammar
from ..notations.reader import read_notation
from ..passages import Passages
from ..sources import (
    Alternatives,
    Arguments,
    Choice,
    Composite,
    Concatenation,
    Gbnf,
    JsonSchema,
    JsonText,
    LarkGrammar,
    Named,
    Notation,
    Regex,
    Repetition,
    Source,
    SqlQuery,
    Text,
    dump_source,
)
from ..sql.state import compile_sql
from ..state import Bind, Language, State
from ..terms.algebra import EMPTY_TEXT, NOTHING, Term, concat, repeat, union
from ..terms.chars import CharSet
from ..terms.search import shortest
from ..terms.state import TextState
from ..tokens.vocabulary import Vocabulary
from .embedding import EmbeddingState, SchemaTerm, json_opening
from .state import ComposedState, Leaf

_MAX_LEAVES = 10_000
_KEYWORDS = {Regex: "regex", Choice: "choice", Gbnf: "grammar", LarkGrammar: "grammar"}
_JSON_LEXEMES = re.compile(r'"(?:[^"\\]|\\.)*"|[,:] ?|.', re.DOTALL)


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


def compile_language(source: Source, vocabulary: Vocabulary, writer: LarkWriter) -> Language:
    if isinstance(source, JsonSchema):
        return compile_json_schema(source, vocabulary.alphabet, writer)
    composer = _Composer(vocabulary, writer)
    if isinstance(source, Composite):
        start, term, bind = composer.whole(source)
        warnings = with_places(composer.warnings)
    else:
        start, term, bind = composer.leaf(source, warnings := [])
    rule = write_grammar(term, vocabulary, writer)
    return Language(start, rule, tuple(dict.fromkeys(warnings)), bind, composer.has_sql)


def _is_code(term: Term) -> bool:
    """Whether a pattern is for a number, a date or a code, and not for a sentence."""
    text = shortest(term) or ""
    has_digits = re.search("[0-9]", text) or term.after("1") is not NOTHING
    has_words = re.search(" [a-z]{2}", text) or term.after("some more words") is not NOTHING
    return bool(has_digits and not has_words)


_Compiled = tuple[State, Term, Bind | None]


class _Fragment(NamedTuple):
    first: Leaf
    last: Leaf
    term: Term


class _Composer:
    """Builds an automaton whose steps are whole languages. Empty leaves serve as its joints."""

    def __init__(self, vocabulary: Vocabulary, writer: LarkWriter) -> None:
        self._vocabulary = vocabulary
        self._writer = writer
        self._compiled: dict[str, tuple[_Compiled, list[str]]] = {}
        self._leaves: list[Leaf] = []
        self.has_sql = False
        self.warnings: list[tuple[str | None, str]] = []
        """Each after the name of its part."""

    def whole(self, source: Composite) -> _Compiled:
        fragment = self._fragment(source, None)
        end = self._joint(None)
        end.is_last = True
        fragment.last.successors.append(end)
        binders = {start: bind for (start, _, bind), _ in self._compiled.values() if bind}
        bind = partial(link_quoting, self._leaves, fragment.first, binders) if binders else None
        return link(self._leaves, fragment.first), fragment.term, bind

    def leaf(
        self, source: JsonSchema | JsonText | Arguments | SqlQuery | Notation, warnings: list[str]
    ) -> _Compiled:
        if isinstance(source, JsonText):
            return *self._json_text(source.text), None
        if isinstance(source, SqlQuery):
            self.has_sql = True
            return *compile_sql(source, self._vocabulary, warnings), None
        if isinstance(source, Arguments):
            return compile_arguments(source, self._vocabulary, self._writer, warnings)
        if not isinstance(source, JsonSchema):
            return *self._notation(source, warnings), None
        language = compile_json_schema(source, self._vocabulary.alphabet, self._writer)
        warnings += language.warnings
        return language.start, Embedded(language.rule, json_opening(language.start)), language.bind

    def _notation(self, source: Notation, warnings: list[str]) -> tuple[State, Term]:
        schemas: dict[str, tuple[Term, tuple[str, ...]]] = {}

        def embed(schema: JsonSchema) -> tuple[Term, tuple[str, ...]]:
            if (key := dump_source(schema)) not in schemas:
                language = compile_json_schema(schema, self._vocabulary.alphabet, self._writer)
                if language.bind:
                    raise ConstraintError("x-quote cannot be used within a grammar.")
                schemas[key] = SchemaTerm(language), language.warnings
            return schemas[key]

        term = read_notation(source, self._vocabulary, warnings, embed)
        is_code = isinstance(source, Regex) and _is_code(term)
        text = TextState(term, keyword=_KEYWORDS.get(type(source)), is_code=is_code)
        return EmbeddingState(text, {}) if schemas else text, term

    def _json_text(self, text: str) -> tuple[State, Term]:
        """Divided as the masks of JSON are, or the lexer would run on and drop that reading."""
        state, _ = self._notation(Text(text), [])
        rule = self._writer.rule(" ".join(map(quote, _JSON_LEXEMES.findall(text))))
        return state, Embedded(rule, CharSet.of(text[0])) if text else EMPTY_TEXT

    def _add(self, start: State, name: str | None) -> Leaf:
        if len(self._leaves) >= _MAX_LEAVES:
            raise ConstraintError(f"The constraint has more than {_MAX_LEAVES:,} parts.")
        self._leaves.append(Leaf(start, name))
        return self._leaves[-1]

    def _joint(self, name: str | None) -> Leaf:
        return self._add(TextState(EMPTY_TEXT), name)

    def _fragment(self, source: Source, name: str | None) -> _Fragment:
        if isinstance(source, Named):
            named = self._chain([self._fragment(source.source, source.name)], source.name)
            named.first.opens_part = True
            return named
        if isinstance(source, Concatenation):
            return self._chain([self._fragment(inner, name) for inner in source.sources], name)
        if isinstance(source, Alternatives):
            return self._branch([self._fragment(inner, name) for inner in source.sources], name)
        if isinstance(source, Repetition):
            return self._repeat(source, name)
        if (key := dump_source(source)) not in self._compiled:
            warnings: list[str] = []
            self._compiled[key] = self.leaf(source, warnings), warnings
        (start, term, _), warnings = self._compiled[key]
        self.warnings += [(name, warning) for warning in warnings]
        leaf = self._add(start, name)
        return _Fragment(leaf, leaf, term)

    def _chain(self, fragments: list[_Fragment], name: str | None) -> _Fragment:
        first = last = self._joint(name)
        for fragment in fragments:
            last.successors.append(fragment.first)
            last = fragment.last
        return _Fragment(first, last, concat(*(fragment.term for fragment in fragments)))

    def _branch(self, fragments: list[_Fragment], name: str | None) -> _Fragment:
        first, last = self._joint(name), self._joint(name)
        for fragment in fragments:
            first.successors.append(fragment.first)
            fragment.last.successors.append(last)
        return _Fragment(first, last, union(fragment.term for fragment in fragments))

    def _repeat(self, source: Repetition, name: str | None) -> _Fragment:
        low, high = source.at_least, math.inf if source.at_most is None else source.at_most
        if not 0 <= low <= high:
            raise ConstraintError(f"A repetition cannot run from {low} to {high} times.")
        count = max(low, 1) if source.at_most is None else source.at_most
        rounds = [self._fragment(source.source, name) for _ in range(count)]
        chain, last = self._chain(rounds, name), self._joint(name)
        if source.at_most is None:
            chain.last.successors.append(rounds[-1].first)
        for exit_ in [chain.first, *(each.last for each in rounds)][low:]:
            exit_.successors.append(last)
        return _Fragment(
            chain.first, last, repeat(rounds[0].term, low, high) if rounds else EMPTY_TEXT
        )
