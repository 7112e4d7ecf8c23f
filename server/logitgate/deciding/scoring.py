"""Asks the engine at each fork, and divides out what the model would have said of any input."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from statistics import fmean
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from logitgate.deciding.forks import Fork, normalised, option_logprobs
from logitgate.deciding.preparing import Prepared, QuestionPrompt
from logitgate.deciding.questions import Verdict
from logitgate.engine.base import Engine, Job
from logitgate.errors import EngineError
from logitgate.flow.tasks import each_of
from logitgate.generation import Sampling, Scheduling

_REMEMBERED_OPTIONS = 1 << 19
"""About 20 MiB."""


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
    logprobs: list[float]
    cached_tokens: int


class Scorer:
    """Of one inquiry's questions."""

    def __init__(
        self, engine: Engine, priors: Priors, scheduling: Scheduling, at_once: int
    ) -> None:
        """The engine gets only `at_once` passes at a time."""
        self._engine = engine
        self._priors = priors
        self._scheduling = scheduling
        self._at_once = at_once
        self._window = asyncio.Semaphore(at_once)

    async def verdict(self, question: Prepared) -> Verdict:
        """Raises EngineError."""
        logprobs, cached = await self._read(question.forks, question.prompt)
        passes = len(question.forks)
        if question.correction:
            prior, is_new = await self._prior(question)
            pairs = zip(logprobs, prior, strict=True)
            logprobs = normalised([own - question.correction * usual for own, usual in pairs])
            passes = question.most_passes if is_new else passes
        length = len(question.prompt.tokens)
        return Verdict(list(map(math.exp, logprobs)), length, min(cached, length), passes)

    async def _prior(self, question: Prepared) -> tuple[list[float], bool]:
        key, blanks = question.prior_key, question.blanks
        async with self._priors.lock(key):
            if prior := self._priors.known.get(key):
                return prior, False
            readings = await each_of(partial(self._read, question.forks), blanks, len(blanks))
            by_option = zip(*(reading.logprobs for reading in readings), strict=True)
            self._priors.known[key] = prior = list(map(fmean, by_option))
        return prior, True

    async def _read(self, forks: Sequence[Fork], prompt: QuestionPrompt) -> _Reading:
        weights, cached = zip(
            *await each_of(partial(self._pass, prompt), forks, self._at_once), strict=True
        )
        return _Reading(option_logprobs(forks, weights), min(cached))

    async def _pass(self, prompt: QuestionPrompt, fork: Fork) -> tuple[dict[int, float], int]:
        """The logprobs of the fork's tokens, and how much of the prompt was cached."""
        async with self._window:
            job = Job(
                prompt=(*prompt.tokens, *fork.stem),
                sampling=Sampling(temperature=0, logprobs=len(fork.branches)),
                max_tokens=1,
                ignore_eos=True,
                scheduling=self._scheduling,
                images=prompt.images,
                among=tuple(fork.branches),
            )
            async with aclosing(self._engine.generate(job)) as steps:
                taken = [step async for step in steps if step.logprobs]
        weights = dict(taken[0].logprobs[0].top) if taken else {}
        if weights.keys().isdisjoint(fork.branches):
            raise EngineError("The model gave none of the options a probability.")
        return weights, taken[0].cached_tokens
