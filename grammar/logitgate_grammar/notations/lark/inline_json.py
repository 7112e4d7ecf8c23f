"""Finds the JSON in a finished answer under a Lark grammar, without the schemas' recognisers."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ...sources import JsonSchema, LarkGrammar
from ...terms.algebra import NOTHING, Term, memoized, union
from ...terms.chars import CharSet
from ...terms.rules import leading
from ...tokens.vocabulary import Vocabulary
from .builder import LarkBuilder

_PLACEHOLDER = "\udfff"
_NUMBER = re.compile(r"-?[0-9][0-9.eE+-]{0,400}")
_DECODER = json.JSONDecoder()


class _Inline(Term):
    """As a term, it matches one character that no text has, so that rules with it have a match."""

    __slots__ = ("schema",)

    def __init__(self, source: JsonSchema) -> None:
        super().__init__(1, float("inf"), 12)
        self.schema = source.schema
        self.found[0] = _PLACEHOLDER, 0

    def _first(self) -> list[CharSet]:
        return [CharSet.of(_PLACEHOLDER)]


def has_valid_reading(
    grammar: LarkGrammar, vocabulary: Vocabulary, text: str, is_valid: Callable[[Any, str], bool]
) -> bool:
    """Whether the grammar derives `text` in a way in which each `%json` `is_valid` for its schema.

    Special tokens stand in `text` as they do in `Vocabulary.pieces`.
    """
    rests = {0: _outline(grammar, vocabulary)}
    for at, char in enumerate(text):
        if (term := rests.pop(at, NOTHING)) is NOTHING:
            continue
        steps = [(at + 1, term.after(char))]
        for inline, rest in leading(term, _Inline).items():
            steps += [
                (end, rest) for end in _ends(text, at) if is_valid(inline.schema, text[at:end])
            ]
        for end, rest in steps:
            rests[end] = union([rests.get(end, NOTHING), rest])
    return rests.get(len(text), NOTHING).nullable


@memoized
def _outline(grammar: LarkGrammar, vocabulary: Vocabulary) -> Term:
    return LarkBuilder(grammar, vocabulary, [], lambda schema: (_Inline(schema), ())).build()


def _ends(text: str, start: int) -> Iterator[int]:
    """Of a JSON value that begins here. The grammar's own text may follow any digit of a number."""
    if number := _NUMBER.match(text, start):
        yield from range(start + 1, number.end() + 1)
    elif text[start] in '{["tfn':
        with suppress(ValueError):
            yield _DECODER.raw_decode(text, start)[1]
