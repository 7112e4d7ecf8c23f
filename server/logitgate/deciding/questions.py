"""What a decision asks, and what it gets back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from logitgate.generation import Scheduling
from logitgate.prompts.turns import PlacedImage, Turn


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
class Inquiry:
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


class Decided(NamedTuple):
    probabilities: list[float]
    """In the order of the question's options."""
    in_scope: float
    """From the options' scores before they are scaled, whose sum is taken as odds."""
    prompt_tokens: int
    cached_tokens: int
    passes: int
    """One for each token of each option. The prior's count only if it was not yet known."""
