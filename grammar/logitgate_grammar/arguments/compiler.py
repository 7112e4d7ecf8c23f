"""Compiles arguments that are not written as JSON to a recogniser and a grammar for masks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from ..errors import ConstraintError
from ..json_schema.compiler import compile_json_schema
from ..json_schema.masks.writer import MaskWriter
from ..json_schema.recogniser.base_state import JsonState
from ..json_schema.recogniser.schema import CompiledSchema
from ..masks.lark_writer import LarkWriter
from ..masks.lexemes import Embedded
from ..passages import Passages
from ..sources import Arguments, BareJson, JsonLayout
from ..state import Bind, Delimiters, State
from ..terms.algebra import NOTHING, Term, optional
from ..terms.chars import CharSet
from ..terms.state import TextState, encode
from ..tokens.vocabulary import Vocabulary
from .bare import bare_start
from .masks import BareMasks, TaggedMasks
from .reader import Reading
from .state import ArgumentsState
from .tagged import Tags


class Syntax(NamedTuple):
    start: Reading
    opening: bytes
    """How the text begins, if there is any."""
    layout: JsonLayout
    delimiters: Delimiters
    masks: Callable[[CompiledSchema, LarkWriter], MaskWriter]


def syntax_of(source: Arguments, vocabulary: Vocabulary) -> Syntax:
    if isinstance(source, BareJson):
        quote = encode(vocabulary.with_markers(source.quote, [source.quote]))
        delimiters = Delimiters(quote, (quote,), False, b",")
        return Syntax(
            bare_start(quote), b"{", "compact", delimiters, partial(BareMasks, quote, vocabulary)
        )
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
