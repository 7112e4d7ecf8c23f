"""Has the engine score a task's options, and divides out what it would say of any input."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache
from PIL.Image import Image

from logitgate.core import logs
from logitgate.core.generation import Finish, PromptImage, Sampling, Scheduling
from logitgate.core.tasks import by_size, each_of
from logitgate.engine.base import Engine, Job
from logitgate.errors import EngineError, RequestError
from logitgate.pipeline.accounting import Accounts
from logitgate.pipeline.admission import Ticket
from logitgate.pipeline.decisions.prompts import (
    Answers,
    Prepared,
    Preparer,
    QuestionPrompt,
    Tokens,
    Wording,
)
from logitgate.pipeline.decisions.questions import DecisionTask, OptionScores
from logitgate.pipeline.planner import check_priority
from logitgate.prompts.images.loader import ImageLoader
from logitgate.prompts.prompter import Prompter
from logitgate.settings import Settings

_REMEMBERED_OPTIONS = 1 << 19
"""About 20 MiB."""
_LEAST_CHANCE = 1e-38
"""Below it, float32 has only zero, which could not be divided by a prior."""
_LEAST_PRIOR = 0.1
"""Of an even share, where the model is told the options. A capable model is sure that a blank is
"other", or no threat, and it is right. Dividing all of that out would overturn its sure answers."""
_AT_ONCE = 64
_AT_ONCE_WITH_IMAGES = 4
"""Each job carries a copy of their pixels to the engine."""


class Priors:
    """The options' logprobs for blank inputs. Belongs to the event loop's thread."""

    def __init__(self) -> None:
        self.known: LRUCache[bytes, list[float]] = LRUCache(
            _REMEMBERED_OPTIONS, lambda prior: len(prior) + 8
        )
        self._locks = WeakValueDictionary[bytes, asyncio.Lock]()

    def lock(self, key: bytes) -> asyncio.Lock:
        """Whoever holds it works the prior out. If that request ends, the next one takes over."""
        return self._locks.setdefault(key, asyncio.Lock())


class _Reading(NamedTuple):
    logprobs: Sequence[float]
    cached_tokens: int
    passes: int


class Scorer:
    """Of one task's questions."""

    def __init__(
        self, engine: Engine, priors: Priors, scheduling: Scheduling, at_once: int
    ) -> None:
        """The engine gets only `at_once` jobs at a time."""
        self._engine = engine
        self._priors = priors
        self._scheduling = scheduling
        self._at_once = at_once
        self._window = asyncio.Semaphore(at_once)

    async def score_all(self, question: Prepared) -> OptionScores:
        """Raises EngineError."""
        wordings = question.wordings
        readings = await each_of(partial(self._corrected, question), wordings, len(wordings))
        logprobs = _mean_logprobs(readings)
        return OptionScores(
            list(map(math.exp, _normalised(logprobs))),
            math.exp(_normalised([_log_total(logprobs), 0])[0]),
            sum(len(wording.prompt.tokens) for wording in wordings),
            sum(reading.cached_tokens for reading in readings),
            sum(reading.passes for reading in readings),
        )

    async def _corrected(self, question: Prepared, wording: Wording) -> _Reading:
        own = await self._read(question.answers, wording.prompt)
        if not question.correction:
            return own
        prior, passes = await self._prior(question.answers, wording)
        share = math.log(_LEAST_PRIOR / len(prior)) if wording.tells_options else -math.inf
        least = _log_total(prior) + share
        pairs = zip(own.logprobs, prior, strict=True)
        logprobs = [mine - question.correction * max(usual, least) for mine, usual in pairs]
        return _Reading(logprobs, own.cached_tokens, own.passes + passes)

    async def _prior(self, answers: Answers, wording: Wording) -> tuple[list[float], int]:
        """With the passes that it took. It is not scaled, since `in_scope` compares with it."""
        key, blanks = wording.prior_key, wording.blanks
        async with self._priors.lock(key):
            if prior := self._priors.known.get(key):
                return prior, 0
            readings = await each_of(partial(self._read, answers), blanks, len(blanks))
            self._priors.known[key] = prior = _mean_logprobs(readings)
        return prior, sum(reading.passes for reading in readings)

    async def _read(self, answers: Answers, prompt: QuestionPrompt) -> _Reading:
        """Whole labels count. Their later words say as much about the input as their first."""
        score = partial(self._score, (*prompt.tokens, *answers.prefix), prompt.images)
        logprobs, cached = zip(*await each_of(score, answers.rests, self._at_once), strict=True)
        return _Reading(logprobs, min(*cached, len(prompt.tokens)), sum(map(len, answers.rests)))

    async def _score(
        self, prompt: Tokens, images: tuple[PromptImage, ...], tokens: Tokens
    ) -> tuple[float, int]:
        """The logprob of the tokens, and how much of the prompt was cached."""
        job = Job(
            prompt=prompt,
            sampling=Sampling(temperature=0),
            max_tokens=len(tokens),
            ignore_eos=True,
            scheduling=self._scheduling,
            images=images,
            forced=tokens,
        )
        async with self._window, aclosing(self._engine.generate(job)) as steps:
            taken = [step async for step in steps]
        chances = [chance for step in taken for _, chance in step.notes.chances]
        if len(chances) != len(tokens) or any(map(math.isnan, chances)):
            raise EngineError("The model gave an option no probability.")
        return sum(math.log(max(each, _LEAST_CHANCE)) for each in chances), taken[-1].cached_tokens


def _log_total(logprobs: Sequence[float]) -> float:
    most = max(logprobs)
    return most + math.log(math.fsum(math.exp(log - most) for log in logprobs))


def _normalised(logprobs: Sequence[float]) -> list[float]:
    total = _log_total(logprobs)
    return [log - total for log in logprobs]


def _mean_logprobs(readings: Sequence[_Reading]) -> list[float]:
    return list(map(fmean, zip(*(reading.logprobs for reading in readings), strict=True)))


@dataclass(frozen=True)
class Decider:
    settings: Settings
    engine: Engine
    prompter: Prompter
    images: ImageLoader
    accounts: Accounts
    priors: Priors = field(default_factory=Priors)

    async def decide(self, task: DecisionTask, ticket: Ticket) -> list[OptionScores]:
        began, count = time.perf_counter(), len(task.questions)
        self._check(task)
        ticket.reserve(count, "questions")
        questions = await self._prepare(task, ticket)
        most = _AT_ONCE_WITH_IMAGES if task.images else _AT_ONCE
        jobs = sum(len(each.answers.rests) * len(each.wordings) for each in questions)
        at_once = min(jobs, most, self.settings.max_open_answers)
        ticket.reserve(max(count, at_once), "questions")
        scorer = Scorer(self.engine, self.priors, task.scheduling, at_once)

        async def answer(question: Prepared) -> OptionScores:
            scores = await scorer.score_all(question)
            finish = Finish(0, "stop", scores.passes, cached_tokens=scores.cached_tokens)
            logs.tally(completion_tokens=scores.passes)
            self.accounts.add_prompt(scores.prompt_tokens)
            self.accounts.add_answer("decision", finish, time.perf_counter() - began)
            return scores

        return await each_of(answer, questions, at_once)

    def _check(self, task: DecisionTask) -> None:
        check_priority(task.scheduling, self.engine.model)
        count, limit = task.option_count, self.settings.max_decision_options
        if count > limit:
            raise RequestError(
                f"The questions have {count:,} options in all, above the limit of {limit:,} "
                "(max_decision_options). Ask them in several requests.",
                param="questions",
                code="limit_exceeded",
            )

    async def _prepare(self, task: DecisionTask, ticket: Ticket) -> list[Prepared]:
        def prepare(pictures: Mapping[str, Image]) -> list[Prepared]:
            model = self.engine.model
            prepared = Preparer(task, pictures, self.prompter, model, self.settings).prepare()
            return ticket.collect(prepared)

        if not task.images:
            return await by_size(_work_of(task), prepare, {})
        return await self.images.with_pictures(await self.images.gather(task.images), prepare)


def _work_of(task: DecisionTask) -> int:
    """In bytes of a prompt. Rendering a question's eight prompts takes as long as 8,000."""
    return len(task.questions) * (len(repr(task.turns)) + 8000) + len(repr(task.questions))
