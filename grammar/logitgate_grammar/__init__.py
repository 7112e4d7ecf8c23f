"""Constraints on a language model's answer, as token masks, with a valid end within any budget."""

from .arguments.transcriber import Transcriber
from .composed.division import Span
from .composed.part_reader import PartCutter, PartReader, Piece
from .constraint import Constraint, ForcedPrefix, compile_constraint
from .decoding.options import Options, Respelling
from .decoding.outcome import Conflict, Edit, Origin, Outcome, StepResult
from .decoding.processor import Processor
from .errors import BudgetError, ConstraintError
from .inputs import Input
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
    SqlQuery,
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
    "Edit",
    "ForcedPrefix",
    "FreeText",
    "Gbnf",
    "Input",
    "JsonLayout",
    "JsonSchema",
    "JsonText",
    "KeyOrder",
    "LarkGrammar",
    "Marker",
    "Named",
    "Options",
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
    "Respelling",
    "Source",
    "Span",
    "SqlQuery",
    "StepResult",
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
