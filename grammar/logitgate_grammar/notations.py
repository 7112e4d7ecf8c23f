"""Hands each kind of source to its front end."""

from .errors import ConstraintError
from .gbnf.parser import parse_gbnf
from .json_schema import compile_json_schema
from .lark import LarkWriter
from .lexemes import write_grammar
from .sources import Choice, Gbnf, JsonSchema, Regex, Source
from .state import Language
from .text.pattern import parse_pattern
from .text.rules import link
from .text.state import TextState
from .text.terms import Term, words
from .vocabulary import Vocabulary


def compile_language(source: Source, vocabulary: Vocabulary, writer: LarkWriter) -> Language:
    if isinstance(source, JsonSchema):
        return compile_json_schema(source, vocabulary.alphabet, writer)
    term, warnings = _term(source, vocabulary)
    return Language(TextState(term), write_grammar(term, vocabulary, writer), tuple(warnings))


def _term(source: Regex | Choice | Gbnf, vocabulary: Vocabulary) -> tuple[Term, list[str]]:
    if isinstance(source, Regex):
        return parse_pattern(source.pattern, alphabet=vocabulary.alphabet), []
    if isinstance(source, Choice):
        return _choice(source, vocabulary), []
    definitions, warnings = parse_gbnf(source.text, vocabulary)
    return link(definitions, "root"), warnings


def _choice(source: Choice, vocabulary: Vocabulary) -> Term:
    options = source.options
    if isinstance(options, str) or not options or not all(isinstance(o, str) for o in options):
        raise ConstraintError("A choice must be a list of one or more strings.")
    for option in options:
        if missing := [char for char in option if char not in vocabulary.alphabet]:
            raise ConstraintError(
                f"This model's vocabulary cannot spell {missing[0]!a} in the choice {option!a}."
            )
    return words(options)
