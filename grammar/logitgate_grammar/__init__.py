"""Constraints on a language model's answer, as token masks, with a valid end within any budget."""

from .composed.division import Span
from .composed.part_reader import PartCutter, PartReader, Piece
from .constraint import Constraint, Opening, compile_constraint
from .decoding.outcome import Conflict, Origin, Outcome
from .decoding.processor import Processor
from .errors import BudgetError, ConstraintError
from .memory import cached_bytes, limit_caches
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
    KeyOrder,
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
    "Conflict",
    "Constraint",
    "ConstraintError",
    "FreeText",
    "Gbnf",
    "JsonLayout",
    "JsonSchema",
    "JsonText",
    "KeyOrder",
    "LarkGrammar",
    "Marker",
    "Named",
    "Opening",
    "Origin",
    "Outcome",
    "PartCutter",
    "PartReader",
    "Piece",
    "Processor",
    "Regex",
    "Repetition",
    "Source",
    "Span",
    "Text",
    "Vocabulary",
    "cached_bytes",
    "compile_constraint",
    "dump_source",
    "limit_caches",
    "load_source",
    "pattern_matches",
    "sample",
]
