"""Compiles arguments that are not written as JSON to a recogniser and a grammar for masks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os.path import commonprefix
from typing import NamedTuple, cast

from ..errors import ConstraintError
from ..json_schema.compiler import Masks, compile_json_schema
from ..json_schema.masks.numbers import number_term
from ..json_schema.masks.writer import MaskWriter, MemberSyntax, MemberWriter, string_term
from ..json_schema.recogniser.base_state import JsonState
from ..json_schema.recogniser.layout import Spacing
from ..json_schema.recogniser.schema import CompiledSchema
from ..json_schema.recogniser.stack import shapes_of
from ..json_schema.shapes.containers import ObjectShape
from ..json_schema.shapes.nodes import Node, Shape
from ..json_schema.shapes.numbers import NumberShape
from ..json_schema.shapes.scalars import ConstantShape, StringShape
from ..json_schema.shapes.values import Kind
from ..masks.lark_writer import LarkWriter
from ..masks.lexemes import Embedded, write_grammar
from ..passages import Passages
from ..sources import Arguments, BareJson, JsonLayout
from ..state import Bind, Delimiters, State
from ..terms.algebra import (
    ANY_CHAR,
    ANY_TEXT,
    NOTHING,
    Term,
    Words,
    chars,
    concat,
    intersect,
    literal,
    negate,
    optional,
    repeat,
    union,
    words,
)
from ..terms.chars import SPECIAL, UNICODE, CharSet
from ..terms.state import TextState, encode
from ..tokens.vocabulary import Vocabulary
from .bare import NO_BARE_KEY, BetweenValues
from .reader import Reading
from .state import ArgumentsState
from .tagged import PYTHON_CONSTANTS, Tags

_CONTAINERS = (Kind.ARRAY, Kind.OBJECT)
_SPECIAL_TOKEN = re.compile("([\ud800-\udfff])")


class TaggedMasks(MaskWriter):
    """Only the outermost object differs from JSON."""

    def __init__(
        self, tags: Tags, vocabulary: Vocabulary, schema: CompiledSchema, writer: LarkWriter
    ) -> None:
        super().__init__(schema, writer)
        self._tags = tags
        self._rule = partial(write_grammar, vocabulary=vocabulary, writer=writer)
        befores = [_text(tags.before_string), _text(tags.before_other)]
        self._after_key: str = commonprefix(befores)  # noqa: RUF071  # of texts, not of paths
        self._string_opening, self._other_opening = (
            _spelled(text.removeprefix(self._after_key)) for text in befores
        )
        self._closers = [_text(closer) for closer in tags.closers]
        self._after_member = _spelled(_text(tags.after_member))

    def _root(self, root: Node) -> str | None:
        shapes = [shape for shape in self._shapes(root, 0) if isinstance(shape, ObjectShape)]
        syntax = MemberSyntax("", self._tagged_key, partial(self._tagged_value, shapes))
        forms = [MemberWriter(self._schema.table(s), syntax, self._writer).write() for s in shapes]
        may_be_empty = any(self._schema.open(shape, 0).can_close for shape in shapes)
        return self._writer.rule(" | ".join([*filter(None, forms), *['""'] * may_be_empty]))

    def _tagged_key(self, keys: str | Term) -> str:
        names = literal(keys) if isinstance(keys, str) else _lacking(keys, self._after_key[0])
        before = _spelled(_text(self._tags.before_key))
        return self._rule(concat(before, names, _spelled(self._after_key)))

    def _tagged_value(self, roots: list[ObjectShape], node: Node, key: str | None) -> str | None:
        shapes = self._shapes(node, 0)
        strings = [shape for shape in shapes if isinstance(shape, StringShape)]
        containers = [shape for shape in shapes if shape.kind in _CONTAINERS]
        rivals = strings or (len(roots) > 1 and self._may_be_string(roots, key))
        if containers and rivals and not self._tags.tell_types:
            # The lexer would follow the string's lexeme past the first bracket, and never go back.
            return self._rule(self._string(StringShape()))
        closing = concat(_spelled(self._closers[0]), self._after_member)
        scalars = [
            concat(self._other_opening, _scalar_term(shape), closing)
            for shape in shapes
            if isinstance(shape, ConstantShape | NumberShape)
        ]
        options = [self._rule(term) for term in [*map(self._string, strings), *scalars]]
        opening = self._rule(self._other_opening) if self._tags.tell_types else ""
        options += [f"{opening} {self._shape(s, 0)} {self._rule(closing)}" for s in containers]
        return self._writer.either(options)

    def _may_be_string(self, roots: list[ObjectShape], key: str | None) -> bool:
        for table in map(self._schema.table, roots):
            named = [n for name, n in zip(table.names, table.nodes, strict=True) if name == key]
            nodes = named or [node for _, node in table.regions]
            if key is None or any(shapes_of(node, Kind.STRING) for node in nodes):
                return True
        return False

    def _string(self, shape: StringShape) -> Term:
        # With one way to close a listed value, the closer is forced and can be jumped over.
        closers = self._closers[:1] if shape.keyword == "enum" else self._closers
        closed = _delimited(string_term(shape), closers)
        return concat(self._string_opening, closed, self._after_member)


class BareMasks(MaskWriter):
    def __init__(
        self, quote: bytes, vocabulary: Vocabulary, schema: CompiledSchema, writer: LarkWriter
    ) -> None:
        super().__init__(schema, writer)
        self._quote = _text(quote)
        self._rule = partial(write_grammar, vocabulary=vocabulary, writer=writer)

    def _shape(self, shape: Shape, depth: int) -> str:
        if isinstance(shape, StringShape):
            return self._rule(self._quoted(string_term(shape)))
        if isinstance(shape, ConstantShape) and b"null" in shape.spellings:
            return self._writer.lexeme(words(["None", *map(_text, shape.spellings)]))
        return super()._shape(shape, depth)

    def _key(self, spacing: Spacing, keys: str | Term) -> str:
        if isinstance(keys, str | Words):
            listed = [keys] if isinstance(keys, str) else list(keys.rests())
            quoted = [self._quoted(literal(key)) for key in listed if NO_BARE_KEY.search(key)]
            names = union([words(key for key in listed if not NO_BARE_KEY.search(key)), *quoted])
        else:
            first = chars(UNICODE - CharSet.of("}" + self._quote[0]))
            names = intersect(_lacking(keys, ":"), concat(first, ANY_TEXT))
        return self._rule(concat(names, literal(":")))

    def _quoted(self, text: Term) -> Term:
        return concat(_spelled(self._quote), _delimited(text, [self._quote]))


def _delimited(text: Term, closers: Sequence[str]) -> Term:
    """With its closer, and none before that. No text holds a special token anyway."""
    closed = concat(text, union(map(_spelled, closers)))
    if any(char in SPECIAL for closer in closers for char in closer):
        return closed
    return intersect(closed, negate(concat(ANY_TEXT, words(closers), ANY_CHAR, ANY_TEXT)))


def _lacking(keys: Term, char: str) -> Term:
    """Listed keys are left as they are. Any other would run on past a closer that is mistyped."""
    is_listed = isinstance(keys, Words)
    return keys if is_listed else intersect(keys, repeat(chars(UNICODE - CharSet.of(char))))


def _scalar_term(shape: ConstantShape | NumberShape) -> Term:
    if isinstance(shape, NumberShape):
        return number_term(shape)
    return words(_text(word) for each in shape.spellings for word in (each, PYTHON_CONSTANTS[each]))


def _spelled(text: str) -> Term:
    """A special token has to be a term of its own."""
    return concat(*map(literal, _SPECIAL_TOKEN.split(text)))


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


class Syntax(NamedTuple):
    start: Reading
    opening: bytes
    """How the text begins, if there is any."""
    layout: JsonLayout
    delimiters: Delimiters
    masks: Masks


def syntax_of(source: Arguments, vocabulary: Vocabulary) -> Syntax:
    if isinstance(source, BareJson):
        quote = encode(vocabulary.with_markers(source.quote, [source.quote]))
        delimiters = Delimiters(quote, (quote,), False, b",")
        start, masks = Reading(BetweenValues(quote), b""), partial(BareMasks, quote, vocabulary)
        return Syntax(start, b"{", "compact", delimiters, masks)
    tags = Tags(source, vocabulary)
    heads = tags.before_string, tags.before_other
    delimiters = Delimiters(b"", tags.closers, False, tags.after_member, tags.before_key, heads)
    return Syntax(
        tags.start, tags.before_key, "spaced", delimiters, partial(TaggedMasks, tags, vocabulary)
    )


def compile_arguments(
    source: Arguments, vocabulary: Vocabulary, writer: LarkWriter, warnings: list[str]
) -> tuple[State, Term, Bind | None]:
    syntax = syntax_of(source, vocabulary)
    schema = replace(source.source, layout=syntax.layout)
    language = compile_json_schema(schema, vocabulary.alphabet, writer, syntax.masks)
    warnings += language.warnings
    start = ArgumentsState.at(syntax.start, cast(JsonState, language.start), syntax.delimiters)
    if start is None or next(start.endings(), None) is None:
        raise ConstraintError("No object that meets the schema can be written in this syntax.")
    term = Embedded(language.rule, CharSet.of(syntax.opening.decode(errors="surrogatepass")[0]))
    bind = language.bind and partial(_bound, syntax, language.bind)
    return start, optional(term) if start.accepting else term, bind


def _bound(syntax: Syntax, bind: Bind, passages: Passages, warnings: list[str]) -> State:
    json = cast(JsonState, bind(passages, warnings))
    return ArgumentsState.at(syntax.start, json, syntax.delimiters) or TextState(NOTHING)
