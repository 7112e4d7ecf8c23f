"""The body of POST /v1/decisions."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictStr, field_validator

from logitgate.api.requests.generation import ModelFields
from logitgate.api.requests.items import Input, turns_of
from logitgate.api.requests.parts import ItemPart, images_of, text_of
from logitgate.api.requests.wire import ClosedModel
from logitgate.deciding.questions import Inquiry, Option, Question
from logitgate.generation import Scheduling
from logitgate.prompts.turns import Turn

MAX_QUESTIONS = 400
MAX_OPTIONS = 255


class _Asked(ClosedModel):
    instructions: str | list[ItemPart]
    name: str | None = None
    """It comes back with the answer. The model does not see it."""

    def options(self) -> tuple[Option, ...]:
        raise NotImplementedError

    def question(self, param: str) -> Question:
        images = images_of(self.instructions, "user", f"{param}.instructions")
        return Question(Turn("user", text_of(self.instructions), images=images), self.options())


class PredicateQuestion(_Asked):
    """How likely it is that a statement about the input is true."""

    type: Literal["predicate"]

    def options(self) -> tuple[Option, ...]:
        return Option(True), Option(False)


class GivenChoice(ClosedModel):
    value: StrictStr | StrictBool
    description: str = ""


class ChoiceQuestion(_Asked):
    """Which of the choices fits the input."""

    type: Literal["choice"]
    choices: list[GivenChoice] = Field(min_length=2, max_length=MAX_OPTIONS)

    @field_validator("choices")
    @classmethod
    def _distinct(cls, choices: list[GivenChoice]) -> list[GivenChoice]:
        _check_distinct([choice.value for choice in choices])
        return choices

    def options(self) -> tuple[Option, ...]:
        return tuple(Option(choice.value, choice.description) for choice in self.choices)


class GivenLevel(ClosedModel):
    label: str
    description: str = ""


class ScoreQuestion(_Asked):
    """Where the input lies among levels, the first of which counts as 0."""

    type: Literal["score"]
    levels: list[GivenLevel] = Field(min_length=2, max_length=MAX_OPTIONS)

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
    prior_correction: float | None = Field(None, ge=0, le=1)
    """How much of the model's leaning to an option, whatever the input, is divided out."""
    show_options: bool | None = None
    """Whether the prompt lists the options of a question that describes none of them. By default it
    is asked both ways, but a model under 500M parameters only without."""

    def inquiry(self, scheduling: Scheduling) -> Inquiry:
        """Raises RequestError."""
        questions = tuple(q.question(f"questions[{i}]") for i, q in enumerate(self.questions))
        turns = turns_of(self.input)
        inquiry = Inquiry(turns, questions, self.prior_correction, self.show_options, scheduling)
        if inquiry.images:
            self.check_image_tuning()
        return inquiry


def _check_distinct(values: Sequence[str | bool]) -> None:
    [(value, count)] = Counter(values).most_common(1)
    if count > 1:
        raise ValueError(f"{value!r:.80} is given {count} times")
