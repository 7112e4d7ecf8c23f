"""Constraints on a language model's answer, as token masks, with a valid end within any budget."""

from .arguments.transcriber import Transcriber
from .composed.division import Span
from .composed.part_reader import PartCutter, PartReader, Piece
from .constraint import Constraint, Opening, compile_constraint
from .decoding.outcome import Conflict, Origin, Outcome
from .decoding.processor import Processor
from .errors import BudgetError, ConstraintError
from .memory import cached_bytes, limit_caches
from .notations.regex import pattern_matches
from .passages import Passages, Quote
from .sampling import sample
from .sources import (
    Alternatives,
    Arguments,
    BareJson,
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
    TaggedJson,
    Text,
    dump_source,
    load_source,
)
from .tokens.vocabulary import Vocabulary

__all__ = [
    "Alternatives",
    "Arguments",
    "BareJson",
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
    "Passages",
    "Piece",
    "Processor",
    "Quote",
    "Regex",
    "Repetition",
    "Source",
    "Span",
    "TaggedJson",
    "Text",
    "Transcriber",
    "Vocabulary",
    "cached_bytes",
    "compile_constraint",
    "dump_source",
    "limit_caches",
    "load_source",
    "pattern_matches",
    "sample",
]
