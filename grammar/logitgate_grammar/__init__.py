"""Constraints on a language model's answer, as token masks, with a valid end within any budget."""

from .constraint import Constraint, compile_constraint
from .errors import BudgetError, ConstraintError
from .processor import Outcome, Processor
from .sampling import sample
from .sources import Choice, Gbnf, JsonLayout, JsonSchema, Regex, Source, dump_source, load_source
from .text.pattern import pattern_matches
from .vocabulary import Vocabulary

__all__ = [
    "BudgetError",
    "Choice",
    "Constraint",
    "ConstraintError",
    "Gbnf",
    "JsonLayout",
    "JsonSchema",
    "Outcome",
    "Processor",
    "Regex",
    "Source",
    "Vocabulary",
    "compile_constraint",
    "dump_source",
    "load_source",
    "pattern_matches",
    "sample",
]
