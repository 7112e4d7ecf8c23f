"""Has the engine score each option, and divides out what the model would say of any input."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from statistics import fmean
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from logitgate.deciding.preparing import Answers, Prepared, QuestionPrompt, Tokens, Wording
from logitgate.deciding.questions import Decided
from logitgate.engine.base import Engine, Job
from logitgate.errors import EngineError
from logitgate.flow.tasks import each_of
from logitgate.generation import PromptImage, Sampling, Scheduling

_REMEMBERED_OPTIONS = 1 << 19
"""About 20 MiB."""
_LEAST_CHANCE = 1e-38
"""Below it, float32 has only zero, which could not be divided by a prior."""
_LEAST_PRIOR = 0.1
"""Of an even share, where the model is told the options. A capable model is sure that a blank is
"other", or no threat, and it is right. Dividing all of that out would overturn its sure answers."""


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
    """Of one inquiry's questions."""

    def __init__(
        self, engine: Engine, priors: Priors, scheduling: Scheduling, at_once: int
    ) -> None:
        """The engine gets only `at_once` jobs at a time."""
        self._engine = engine
        self._priors = priors
        self._scheduling = scheduling
        self._at_once = at_once
        self._window = asyncio.Semaphore(at_once)

    async def verdict(self, question: Prepared) -> Decided:
        """Raises EngineError."""
        wordings = question.wordings
        readings = await each_of(partial(self._corrected, question), wordings, len(wordings))
        logs = _mean_logprobs(readings)
        return Decided(
            list(map(math.exp, _normalised(logs))),
            math.exp(_normalised([_log_total(logs), 0])[0]),
            sum(len(wording.prompt.tokens) for wording in wordings),
            sum(reading.cached_tokens for reading in readings),
            sum(reading.passes for reading in readings),
        )

    async def _corrected(self, question: Prepared, wording: Wording) -> _Reading:
        own = await self._read(question.answers, wording.prompt)
        if not question.correction:
            return own
        prior, passes = await self._prior(question.answers, wording)
        least = math.log(_LEAST_PRIOR / len(prior)) if wording.tells_options else -math.inf
        pairs = zip(own.logprobs, prior, strict=True)
        logprobs = [mine - question.correction * max(usual, least) for mine, usual in pairs]
        return _Reading(logprobs, own.cached_tokens, own.passes + passes)

    async def _prior(self, answers: Answers, wording: Wording) -> tuple[list[float], int]:
        """With the passes that it took."""
        key, blanks = wording.prior_key, wording.blanks
        async with self._priors.lock(key):
            if prior := self._priors.known.get(key):
                return prior, 0
            readings = await each_of(partial(self._read, answers), blanks, len(blanks))
            self._priors.known[key] = prior = _normalised(_mean_logprobs(readings))
        return prior, sum(reading.passes for reading in readings)

    async def _read(self, answers: Answers, prompt: QuestionPrompt) -> _Reading:
        """Whole labels count. Their later words say as much about the input as their first."""
        score = partial(self._score, (*prompt.tokens, *answers.opening), prompt.images)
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


def _log_total(logs: Sequence[float]) -> float:
    most = max(logs)
    return most + math.log(math.fsum(math.exp(log - most) for log in logs))


def _normalised(logs: Sequence[float]) -> list[float]:
    total = _log_total(logs)
    return [log - total for log in logs]


def _mean_logprobs(readings: Sequence[_Reading]) -> list[float]:
    return list(map(fmean, zip(*(reading.logprobs for reading in readings), strict=True)))
