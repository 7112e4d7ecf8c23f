"""The body of POST /v1/decisions."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictStr, field_validator

from logitgate.api.openai.requests.generation import ModelFields
from logitgate.api.openai.requests.items import Input, turns_of
from logitgate.api.openai.requests.parts import ItemPart, images_of, text_of
from logitgate.api.openai.requests.wire import ClosedModel
from logitgate.core.generation import Scheduling
from logitgate.pipeline.decisions.questions import DecisionTask, Option, Question
from logitgate.prompts.turns import Turn

MAX_QUESTIONS = 400
MAX_OPTIONS = 255


class _Asked(ClosedModel):
    instructions: str | list[ItemPart]
    """The question that the model is asked about the input, as a string or as parts."""
    name: str | None = None
    """Your label for the question, which comes back with the answer. The model never sees it."""

    def options(self) -> tuple[Option, ...]:
        raise NotImplementedError

    def question(self, param: str) -> Question:
        images = images_of(self.instructions, "user", f"{param}.instructions")
        return Question(Turn("user", text_of(self.instructions), images=images), self.options())


class PredicateQuestion(_Asked):
    """How likely it is that a statement about the input is true."""

    type: Literal["predicate"]
    """Marks a yes-or-no question, whose answer is the probability of yes."""

    def options(self) -> tuple[Option, ...]:
        return Option(True), Option(False)


class GivenChoice(ClosedModel):
    value: StrictStr | StrictBool
    """The option as the model scores it, so use words that say what it means."""
    description: str = ""
    """Explains the option to the model. With one, the prompt always lists the options."""


class ChoiceQuestion(_Asked):
    """Which of the choices fits the input."""

    type: Literal["choice"]
    """Marks a question whose answer is the likeliest of `choices`."""
    choices: list[GivenChoice] = Field(min_length=2, max_length=MAX_OPTIONS)
    """The options to score, whose values must all differ."""

    @field_validator("choices")
    @classmethod
    def _distinct(cls, choices: list[GivenChoice]) -> list[GivenChoice]:
        _check_distinct([choice.value for choice in choices])
        return choices

    def options(self) -> tuple[Option, ...]:
        return tuple(Option(choice.value, choice.description) for choice in self.choices)


class GivenLevel(ClosedModel):
    label: str
    """The level as the model scores it, so use words that say what it means."""
    description: str = ""
    """Explains the level to the model. With one, the prompt always lists the levels."""


class ScoreQuestion(_Asked):
    """Where the input lies among levels, the first of which counts as 0."""

    type: Literal["score"]
    """Marks a question whose answer is a number on the scale of `levels`."""
    levels: list[GivenLevel] = Field(min_length=2, max_length=MAX_OPTIONS)
    """The steps of the scale, numbered from 0 in this order. Their labels must all differ."""

    @field_validator("levels")
    @classmethod
    def _distinct(cls, levels: list[GivenLevel]) -> list[GivenLevel]:
        _check_distinct([level.label for level in levels])
        return levels

    def options(self) -> tuple[Option, ...]:
        return tuple(Option(level.label, level.description) for level in self.levels)


AnyQuestion = PredicateQuestion | ChoiceQuestion | ScoreQuestion


class DecisionRequest(ModelFields):
    input: Input
    """Text, or the items of a conversation, which every question is about."""
    questions: list[Annotated[AnyQuestion, Field(discriminator="type")]] = Field(
        min_length=1, max_length=MAX_QUESTIONS
    )
    """What to decide about the input. The reply's `answers` are in the same order."""
    prior_correction: float | None = Field(None, ge=0, le=1)
    """How far to correct for the model's leaning to an option whatever the input, from 0 (not at
    all) to 1. The usual default is 0.75."""
    show_options: bool | None = None
    """Whether the prompt lists the options of a question that describes none of them. By default it
    is asked both ways, but a model under 500M parameters only without."""

    def task(self, scheduling: Scheduling) -> DecisionTask:
        """Raises RequestError."""
        questions = tuple(q.question(f"questions[{i}]") for i, q in enumerate(self.questions))
        turns = turns_of(self.input)
        task = DecisionTask(turns, questions, self.prior_correction, self.show_options, scheduling)
        if task.images:
            self.check_image_tuning()
        return task


def _check_distinct(values: Sequence[str | bool]) -> None:
    [(value, count)] = Counter(values).most_common(1)
    if count > 1:
        raise ValueError(f"{value!r:.80} is given {count} times")
