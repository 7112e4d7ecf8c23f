"""Constraints on a language model's answer, as token masks, with a valid end within any budget."""

from .composed.parts import PartReader, Piece
from .constraint import Constraint, compile_constraint
from .decoding.interface import Outcome, Respelling
from .decoding.processor import Processor
from .errors import BudgetError, ConstraintError
from .memory import limit_caches
from .passages import Input, Passages, Quote
from .sampling import sample
from .sources import (
    Alternatives,
    Arguments,
    Choice,
    Concatenation,
    FreeText,
    Gbnf,
    JsonSchema,
    JsonText,
    LarkGrammar,
    Marker,
    Named,
    Regex,
    Repetition,
    Source,
    SqlQuery,
    Text,
)
from .tokens.vocabulary import Vocabulary

__all__ = [
    "Alternatives",
    "Arguments",
    "BudgetError",
    "Choice",
    "Concatenation",
    "Constraint",
    "ConstraintError",
    "FreeText",
    "Gbnf",
    "Input",
    "JsonSchema",
    "JsonText",
    "LarkGrammar",
    "Marker",
    "Named",
    "Outcome",
    "PartReader",
    "Passages",
    "Piece",
    "Processor",
    "Quote",
    "Regex",
    "Repetition",
    "Respelling",
    "Source",
    "SqlQuery",
    "Text",
    "Vocabulary",
    "compile_constraint",
    "limit_caches",
    "sample",
]
