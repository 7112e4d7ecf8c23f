"""Hands each kind of source to its front end."""

from .errors import ConstraintError
from .lark import LarkWriter
from .sources import Choice, Regex, Source
from .state import Language
from .text.pattern import parse_pattern
from .text.state import TextState
from .text.terms import Term, words
from .vocabulary import Vocabulary


def compile_language(source: Source, vocabulary: Vocabulary, writer: LarkWriter) -> Language:
    if isinstance(source, Regex):
        term = parse_pattern(source.pattern, alphabet=vocabulary.alphabet)
    elif isinstance(source, Choice):
        term = _choice(source, vocabulary)
    else:
        raise NotImplementedError
    return Language(TextState(term), writer.lexeme(term))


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
