"""Constraints on a language model's answer, as token masks, with a valid end within any budget."""

from .constraint import Constraint, compile_constraint
from .errors import BudgetError, ConstraintError
from .part_reader import PartReader, Piece
from .processor import Origin, Outcome, Processor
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
from .text.pattern import pattern_matches
from .vocabulary import Vocabulary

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
