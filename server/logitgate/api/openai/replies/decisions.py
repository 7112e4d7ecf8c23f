"""The reply of POST /v1/decisions."""

from collections.abc import Sequence
from typing import Literal

from logitgate.api.openai.replies.choices import ResponseUsage
from logitgate.api.openai.requests.decisions import AnyQuestion, ChoiceQuestion, ScoreQuestion
from logitgate.api.transport import ReplyModel
from logitgate.pipeline.decisions.questions import OptionScores


class PredicateAnswer(ReplyModel):
    type: Literal["predicate"] = "predicate"
    """Marks the answer to a yes-or-no question."""
    name: str | None
    """The question's `name`, or null if it had none."""
    probability: float
    """How likely the answer is yes, from 0 to 1."""


class ChoiceProbability(ReplyModel):
    value: str | bool
    """The option, as the question gave it."""
    probability: float
    """How likely this option is, from 0 to 1."""


class ChoiceAnswer(ReplyModel):
    type: Literal["choice"] = "choice"
    """Marks the answer to a question with `choices`."""
    name: str | None
    """The question's `name`, or null if it had none."""
    choice: str | bool
    """The `value` of the likeliest option."""
    confidence: float
    """That option's probability. It ranks answers well, but tends to be too high."""
    in_scope: float
    """From 0 to 1, and low where none of the options fits the input. It is not calibrated."""
    probabilities: list[ChoiceProbability]
    """Every option in the question's order, with probabilities that sum to 1."""


class LevelProbability(ReplyModel):
    label: str
    """The level, as the question gave it."""
    value: int
    """The level's number, counted from 0."""
    probability: float
    """How likely this level is, from 0 to 1."""


class ScoreAnswer(ReplyModel):
    type: Literal["score"] = "score"
    """Marks the answer to a question with `levels`."""
    name: str | None
    """The question's `name`, or null if it had none."""
    score: float
    """The mean of the levels' numbers, which start at 0, weighted by their probabilities."""
    confidence: float
    """The probability of the likeliest level."""
    probabilities: list[LevelProbability]
    """Every level in the question's order, with probabilities that sum to 1."""


AnyAnswer = PredicateAnswer | ChoiceAnswer | ScoreAnswer


class DecisionBody(ReplyModel):
    model: str
    """The model or adapter that answered, whatever name the request gave."""
    answers: list[AnyAnswer]
    """One for each question, in the same order."""
    usage: ResponseUsage
    """The tokens that were read and scored, for all questions together."""


def decision_body(
    model: str, questions: Sequence[AnyQuestion], scored: Sequence[OptionScores]
) -> DecisionBody:
    answers = [_answer(q, v) for q, v in zip(questions, scored, strict=True)]
    usage = ResponseUsage.of(
        sum(scores.prompt_tokens for scores in scored),
        sum(scores.cached_tokens for scores in scored),
        sum(scores.passes for scores in scored),
    )
    return DecisionBody(model=model, answers=answers, usage=usage)


def _answer(question: AnyQuestion, decided: OptionScores) -> AnyAnswer:
    probabilities = decided.probabilities
    name, most = question.name, max(probabilities)
    if isinstance(question, ChoiceQuestion):
        choices = [
            ChoiceProbability(value=choice.value, probability=probability)
            for choice, probability in zip(question.choices, probabilities, strict=True)
        ]
        best = choices[probabilities.index(most)].value
        return ChoiceAnswer(
            name=name,
            choice=best,
            confidence=most,
            in_scope=decided.in_scope,
            probabilities=choices,
        )
    if isinstance(question, ScoreQuestion):
        levels = [
            LevelProbability(label=level.label, value=value, probability=probabilities[value])
            for value, level in enumerate(question.levels)
        ]
        score = sum(level.value * level.probability for level in levels)
        return ScoreAnswer(name=name, score=score, confidence=most, probabilities=levels)
    return PredicateAnswer(name=name, probability=probabilities[0])
