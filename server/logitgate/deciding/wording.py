"""How a question is put to a model, and its options as answers. docs/quality.md has the figures.

A question follows the input, so that the prefix cache has the input for all of them.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from logitgate.deciding.questions import Question
from logitgate.engine.base import ModelInfo
from logitgate.prompts.turns import Turn

BLANKS = tuple(Turn("user", text) for text in ("N/A", "", "[MASK]"))
"""Inputs that say nothing, as in Zhao et al. (2021), "Calibrate Before Use"."""

_PLAIN = re.compile(r"[^,:\n]+")
"""A label that a list can show without quotes."""
_LEAST_TO_READ_A_LIST = 500_000_000


class Asking(NamedTuple):
    turn: Turn
    tells_options: bool


def askings(question: Question, shows_options: bool | None, model: ModelInfo) -> list[Asking]:
    """Their answers are averaged: a model errs differently with a list and without one."""
    given, names = question.instructions, _names(question)

    def telling(how: str) -> Asking:
        return Asking(replace(given, content=given.content + how), tells_options=True)

    if any(option.description for option in question.options):
        pairs = zip(names, question.options, strict=True)
        lines = (": ".join(filter(None, [name, option.description])) for name, option in pairs)
        return [telling(" Answer with one of these:\n" + "\n".join(f"- {line}" for line in lines))]
    if question.is_yes_or_no:
        return [telling("\nAnswer yes or no.")]
    bare = Asking(given, tells_options=False)
    listing = telling(f" Answer with one of these: {', '.join(names)}.")
    if shows_options is None and _can_read_a_list(model):
        return [bare, listing]
    return [listing if shows_options else bare]


def answers(question: Question) -> list[str]:
    """In JSON, a model gives a label at once, and not a sentence."""
    if question.is_yes_or_no:
        return _names(question)
    return [json.dumps({"answer": option.value}, ensure_ascii=False) for option in question.options]


def followed(turns: Sequence[Turn], asked: Turn) -> tuple[Turn, ...]:
    *earlier, last = turns
    return (*earlier, last.followed_by(asked)) if last.role == "user" else (*turns, asked)


def _names(question: Question) -> list[str]:
    values = [option.value for option in question.options]
    if question.is_yes_or_no:
        return ["Yes" if value else "No" for value in values]
    is_plain = all(isinstance(value, str) and _PLAIN.fullmatch(value) for value in values)
    return [str(value) if is_plain else json.dumps(value, ensure_ascii=False) for value in values]


def _can_read_a_list(model: ModelInfo) -> bool:
    """A smaller one picks an option for its place in the list, which is not worth the passes."""
    return model.parameters is None or model.parameters >= _LEAST_TO_READ_A_LIST
