"""The reply of POST /v1/decisions."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from logitgate.api.replies.usage import ResponseUsage
from logitgate.api.requests.decisions import AnyQuestion, ChoiceQuestion, ScoreQuestion
from logitgate.deciding.questions import Decided


class PredicateAnswer(BaseModel):
    type: Literal["predicate"] = "predicate"
    name: str | None
    probability: float


class ChoiceProbability(BaseModel):
    value: str | bool
    probability: float


class ChoiceAnswer(BaseModel):
    type: Literal["choice"] = "choice"
    name: str | None
    choice: str | bool
    confidence: float
    probabilities: list[ChoiceProbability]


class LevelProbability(BaseModel):
    label: str
    value: int
    probability: float


class ScoreAnswer(BaseModel):
    type: Literal["score"] = "score"
    name: str | None
    score: float
    confidence: float
    probabilities: list[LevelProbability]


AnyAnswer = PredicateAnswer | ChoiceAnswer | ScoreAnswer


class DecisionBody(BaseModel):
    model: str
    answers: list[AnyAnswer]
    usage: ResponseUsage


def decision_body(
    model: str, questions: Sequence[AnyQuestion], verdicts: Sequence[Decided]
) -> DecisionBody:
    answers = [_answer(q, v.probabilities) for q, v in zip(questions, verdicts, strict=True)]
    usage = ResponseUsage.of(
        sum(verdict.prompt_tokens for verdict in verdicts),
        sum(verdict.cached_tokens for verdict in verdicts),
        sum(verdict.passes for verdict in verdicts),
    )
    return DecisionBody(model=model, answers=answers, usage=usage)


def _answer(question: AnyQuestion, probabilities: list[float]) -> AnyAnswer:
    name, most = question.name, max(probabilities)
    if isinstance(question, ChoiceQuestion):
        choices = [
            ChoiceProbability(value=choice.value, probability=probability)
            for choice, probability in zip(question.choices, probabilities, strict=True)
        ]
        best = choices[probabilities.index(most)].value
        return ChoiceAnswer(name=name, choice=best, confidence=most, probabilities=choices)
    if isinstance(question, ScoreQuestion):
        levels = [
            LevelProbability(label=level.label, value=value, probability=probabilities[value])
            for value, level in enumerate(question.levels)
        ]
        score = sum(level.value * level.probability for level in levels)
        return ScoreAnswer(name=name, score=score, confidence=most, probabilities=levels)
    return PredicateAnswer(name=name, probability=probabilities[0])
