"""Constraints on a language model's answer, as token masks, with a valid end within any budget."""

from .composed.part_reader import PartReader, Piece
from .constraint import Constraint, compile_constraint
from .decoding.outcome import Origin, Outcome
from .decoding.processor import Processor
from .errors import BudgetError, ConstraintError
from .notations.regex import pattern_matches
from .sampling import sample
from .sources import (
    Alternatives,
    Choice,
    Concatenation,
    FreeText,
    Gbnf,
    JsonLayout,
    JsonSchema,
    JsonText,
    LarkGrammar,
    Marker,
    Named,
    Regex,
    Repetition,
    Source,
    Text,
    dump_source,
    load_source,
)
from .tokens.vocabulary import Vocabulary

__all__ = [
    "Alternatives",
    "BudgetError",
    "Choice",
    "Concatenation",
    "Constraint",
    "ConstraintError",
    "FreeText",
    "Gbnf",
    "JsonLayout",
    "JsonSchema",
    "JsonText",
    "LarkGrammar",
    "Marker",
    "Named",
    "Origin",
    "Outcome",
    "PartReader",
    "Piece",
    "Processor",
    "Regex",
    "Repetition",
    "Source",
    "Text",
    "Vocabulary",
    "compile_constraint",
    "dump_source",
    "load_source",
    "pattern_matches",
    "sample",
]
