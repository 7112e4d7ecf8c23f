"""What a decision asks, and how that is put to a model. docs/performance.md has the figures.

A question follows the input, so that the prefix cache has the input for all of them.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from logitgate.core.generation import Scheduling
from logitgate.prompts.turns import PlacedImage, Turn

BLANKS = tuple(Turn("user", text) for text in ("N/A", "", "[MASK]"))
"""Inputs that say nothing, as in Zhao et al. (2021), "Calibrate Before Use"."""
_PLAIN = re.compile(r"[^,:\n]+")
"""A label that a list can show without quotes."""
_LEAST_TO_READ_A_LIST = 500_000_000


class Option(NamedTuple):
    value: str | bool
    description: str = ""


@dataclass(frozen=True)
class Question:
    instructions: Turn
    options: tuple[Option, ...]

    @property
    def is_yes_or_no(self) -> bool:
        return all(isinstance(option.value, bool) for option in self.options)


@dataclass(frozen=True)
class DecisionTask:
    """Questions about one input. None stands for the server's default."""

    turns: tuple[Turn, ...]
    questions: tuple[Question, ...]
    prior_correction: float | None = None
    show_options: bool | None = None
    scheduling: Scheduling = field(default_factory=Scheduling)

    @property
    def option_count(self) -> int:
        return sum(len(question.options) for question in self.questions)

    @property
    def images(self) -> list[PlacedImage]:
        turns = (*self.turns, *(question.instructions for question in self.questions))
        return [image for turn in turns for image in turn.images]


class OptionScores(NamedTuple):
    probabilities: list[float]
    """In the order of the question's options."""
    in_scope: float
    """From the options' scores before they are scaled, whose sum is taken as odds."""
    prompt_tokens: int
    cached_tokens: int
    passes: int
    """One for each token of each option. The prior's count only if it was not yet known."""


class Phrasing(NamedTuple):
    turn: Turn
    tells_options: bool


def phrasings(
    question: Question, shows_options: bool | None, parameters: int | None
) -> list[Phrasing]:
    """Their answers are averaged: a model errs differently with a list and without one."""
    given, names = question.instructions, _names(question)

    def telling(how: str) -> Phrasing:
        return Phrasing(replace(given, content=given.content + how), tells_options=True)

    if any(option.description for option in question.options):
        pairs = zip(names, question.options, strict=True)
        lines = (": ".join(filter(None, [name, option.description])) for name, option in pairs)
        return [telling(" Answer with one of these:\n" + "\n".join(f"- {line}" for line in lines))]
    if question.is_yes_or_no:
        return [telling("\nAnswer yes or no.")]
    bare = Phrasing(given, tells_options=False)
    listing = telling(f" Answer with one of these: {', '.join(names)}.")
    if shows_options is None and _can_read_a_list(parameters):
        return [bare, listing]
    return [listing if shows_options else bare]


def answers(question: Question) -> list[str]:
    """In JSON, a model gives a label at once, and not a sentence."""
    if question.is_yes_or_no:
        return _names(question)
    return [json.dumps({"answer": option.value}, ensure_ascii=False) for option in question.options]


def preamble(turns: Sequence[Turn], question: Question) -> tuple[Turn, ...]:
    """The turns that are the same for every input: system messages, and examples.

    An example ends with an option as the assistant's answer. Any other exchange is the input's own.
    """
    endings = tuple(f" {_words(name)}" for name in _names(question))

    def is_example(turn: Turn) -> bool:
        return turn.role == "assistant" and f" {_words(turn.content)}".endswith(endings)

    size = 0
    for place, turn in enumerate(turns[:-1], 1):
        if is_example(turn) or (turn.role == "system" and place == size + 1):
            size = place
        elif turn.role != "user":
            break
    return tuple(turns[:size])


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def inputs(
    turns: tuple[Turn, ...], question: Question, parameters: int | None
) -> list[tuple[Turn, ...]]:
    """Examples distract a small model more than they teach it, so it also gets the input alone."""
    size = len(preamble(turns, question))
    said = _words(" ".join(turn.content for turn in turns[:size]))
    named = sum(f" {words} " in f" {said} " for words in map(_words, _names(question)) if words)
    is_distracted = named > 1 and not question.is_yes_or_no and not _can_read_a_list(parameters)
    return [turns, turns[size:]] if is_distracted else [turns]


def followed(turns: Sequence[Turn], asked: Turn) -> tuple[Turn, ...]:
    *earlier, last = turns
    return (*earlier, last.followed_by(asked)) if last.role == "user" else (*turns, asked)


def _names(question: Question) -> list[str]:
    values = [option.value for option in question.options]
    if question.is_yes_or_no:
        return ["Yes" if value else "No" for value in values]
    is_plain = all(isinstance(value, str) and _PLAIN.fullmatch(value) for value in values)
    return [str(value) if is_plain else json.dumps(value, ensure_ascii=False) for value in values]


def _can_read_a_list(parameters: int | None) -> bool:
    """A smaller one picks an option for its place in the list, which is not worth the passes."""
    return parameters is None or parameters >= _LEAST_TO_READ_A_LIST
