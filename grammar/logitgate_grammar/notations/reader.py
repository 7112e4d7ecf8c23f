"""Turns each notation that describes plain text into a term."""

from collections.abc import Sequence

from ..errors import ConstraintError
from ..sources import Choice, FreeText, Gbnf, LarkGrammar, Marker, Notation, Regex
from ..terms.algebra import ANY_TEXT, Term, concat, intersect, literal, negate, without, words
from ..terms.rules import link
from ..tokens.vocabulary import Vocabulary
from .gbnf import GbnfParser
from .lark.builder import Embedder, LarkBuilder
from .regex import parse_regex


def read_notation(
    source: Notation, vocabulary: Vocabulary, warnings: list[str], embed: Embedder
) -> Term:
    if isinstance(source, Regex):
        return parse_regex(source.pattern, vocabulary.alphabet, warnings)
    if isinstance(source, Gbnf):
        return link(GbnfParser(source.text, vocabulary, warnings).parse(), "root")
    if isinstance(source, LarkGrammar):
        return LarkBuilder(source, vocabulary, warnings, embed).build()
    if isinstance(source, FreeText):
        unwanted_start = concat(words(source.not_starting_with), ANY_TEXT)
        return intersect(without(source.without), negate(unwanted_start))
    if isinstance(source, Marker):
        spelled = vocabulary.with_markers(source.name, [source.name])
        return _choice([spelled], vocabulary) if spelled == source.name else literal(spelled)
    return _choice(source.options if isinstance(source, Choice) else [source.text], vocabulary)


def _choice(options: Sequence[str], vocabulary: Vocabulary) -> Term:
    if isinstance(options, str) or not options or not all(isinstance(o, str) for o in options):
        raise ConstraintError("A choice must be a list of one or more strings.")
    for option in options:
        if missing := [char for char in option if char not in vocabulary.alphabet]:
            raise ConstraintError(
                f"This model's vocabulary cannot spell {missing[0]!a} in {option!a:.80}."
            )
    return words(options)
