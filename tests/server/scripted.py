"""An engine without a model. It runs the real processor and obeys its masks."""

import asyncio
import pickle
import random
import threading
from collections.abc import AsyncGenerator, Iterator
from functools import lru_cache
from itertools import count, takewhile

import msgspec
import numpy as np

from logitgate.core.generation import Logprob, PromptImage
from logitgate.engine.base import Job, ModelInfo, Step
from logitgate.engine.sequences import EngineSequence
from logitgate.settings import Limits
from logitgate.workers.constraints import Constraints
from logitgate.workers.messages import Notes
from logitgate_grammar import Vocabulary
from tests.server.inline import CACHE_BYTES, InlineDispatcher

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
CONTEXT = 512


class ScriptedVision:
    """An image takes a token for each pixel of its height, and its features are its pixels."""

    max_images = 8

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.token = vocabulary.token_id("<image>")

    def expand(self, prompt, images):
        assert prompt.count(self.token) == len(images)
        tokens, placed = [], []
        for token in prompt:
            if token == self.token:
                image = images[len(placed)]
                placed.append(PromptImage(len(tokens), image.height, image))
                tokens += [token] * (image.height - 1)
            tokens.append(token)
        return tuple(tokens), tuple(placed)


class ScriptedEngine:
    """Writes `script` as far as the masks let it, then ends as soon as it can."""

    def __init__(self, vocabulary: Vocabulary, markers=(), context=CONTEXT, vision=None) -> None:
        """In a script, `markers` stand for the special tokens of those names."""
        self.model = ModelInfo(vocabulary, context, vision=vision)
        self._vocabulary = vocabulary
        self._markers = markers
        self._by_bytes = {piece: token for token, piece in enumerate(vocabulary.pieces)}
        # Each test's server has a thread of its own.
        self._workers_of = lru_cache(2)(lambda thread: InlineDispatcher(vocabulary))
        self._names = map(str, count())
        self.reset()

    def reset(self) -> None:
        self.script = ""
        self.again = ""
        """Another script, for a history that has left the first."""
        self.history = ""
        """The last constrained answer, as the model saw it."""
        self.shows_wishes = False
        """Whether the processor hears what the script's next token would have been."""
        self.is_alive = True
        self.jobs: list[Job] = []
        self.running = 0
        self.stalls = False
        """Whether to hang after the first step."""
        self.failure: Exception | None = None
        """Raised after the first step."""
        self.tamper = lambda step: step
        self.chance = lambda before, token: 1.0
        """For a job that scores tokens. It is given both as text."""

    @property
    def prompt(self) -> str:
        """The last job's prompt, without its special tokens."""
        return self._vocabulary.decode(self.jobs[-1].prompt)

    async def prepare(self) -> None:
        pass

    async def compile(self, trial, is_costly=False):
        constraints = Constraints(self._vocabulary, Limits(), CACHE_BYTES)
        if isinstance(verdict := await asyncio.to_thread(constraints.summary, trial), Exception):
            raise verdict
        return verdict

    async def stuck_seconds(self) -> float:
        return 0

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        assert len(job.prompt) + job.max_tokens <= self.model.context_length
        self.jobs.append(job)
        self.running += 1
        try:
            steps = self._constrained if job.spec else self._scored if job.forced else self._free
            for step in steps(job):
                yield self.tamper(step)
                await asyncio.sleep(3600 if self.stalls else 0)
                if self.failure:
                    raise self.failure
        finally:
            self.running -= 1

    def _scored(self, job: Job) -> Iterator[Step]:
        decode, tokens = self._vocabulary.decode, job.forced
        chances = [
            (place, self.chance(decode((*job.prompt, *tokens[:place])), decode([token])))
            for place, token in enumerate(tokens)
        ]
        yield Step(tokens, end="length", notes=Notes(chances=chances))

    def _free(self, job: Job) -> Iterator[Step]:
        if job.prompt_logprobs is not None:
            yield Step((), prompt_logprobs=tuple(Logprob(t, -2.0, ()) for t in job.prompt[1:]))
        written = self._vocabulary.encode(self.script)
        tokens = list(takewhile(lambda token: token not in job.stop_tokens, written))
        for token in tokens[: job.max_tokens]:
            yield Step((token,), _logprobs(job, [token]))
        if len(tokens) >= job.max_tokens:
            yield Step((), end="length")
        else:
            yield Step((), end="stop", end_logprobs=_logprobs(job, [self._vocabulary.eos_token]))

    def _constrained(self, job: Job) -> Iterator[Step]:
        workers, name = self._workers_of(threading.current_thread()), next(self._names)
        hosted = workers.open(name, pickle.dumps(job.spec), None)
        rng, answer, outcome = random.Random(job.sampling.seed), [*job.spec.forced_prefix], None
        try:
            _await(hosted, workers)
            while not outcome:
                sampled = [self._pick(hosted, answer, rng)]
                wanted = self._wishes(answer)[:1] if self.shows_wishes else []
                top_probs = [dict.fromkeys(sampled, 0.5)] if job.spec.is_scored else []
                is_free = hosted.runs_on(sampled, wanted or sampled)
                if not is_free and (order := hosted.submit(sampled, wanted, top_probs, None)):
                    workers.send(order)
                _await(hosted, workers)
                answer += (gain := sampled if hosted.accept(sampled) else hosted.release(sampled))
                self.history = self._vocabulary.decode(answer)
                assert (
                    len(answer) - len(job.spec.forced_prefix) <= job.max_tokens + job.spare_tokens
                )
                has_ended = bool(gain) and gain[-1] in self._vocabulary.eos_tokens
                gain, text = hosted.report(gain, not has_ended) if gain else ([], None)
                if gain:
                    notes = Notes.joined(msgspec.json.decode(text or "[]", type=list[Notes]))
                    tokens, end = (
                        (gain[:-1], "stop") if (outcome := notes.outcome) else (gain, None)
                    )
                    yield Step(tuple(tokens), _logprobs(job, tokens), end, outcome, notes)
        finally:
            workers.close(name)

    def _pick(self, hosted: EngineSequence, answer: list[int], rng: random.Random) -> int:
        row = np.frombuffer(hosted.mask, np.int32)
        allowed = np.unpackbits(row.view(np.uint8), bitorder="little")
        for token in [*self._wishes(answer), self._vocabulary.eos_token]:
            if allowed[token]:
                return token
        return int(rng.choice(np.flatnonzero(allowed)))

    def _wishes(self, answer: list[int]) -> list[int]:
        """The tokens that go on with the script, the longest first."""
        written = b"".join(self._vocabulary.pieces[token] for token in answer)
        scripts = (
            self._vocabulary.with_markers(s, self._markers) for s in (self.script, self.again)
        )
        scripts = (script.encode(errors="surrogatepass") for script in scripts)
        rest = next((s[len(written) :][:24] for s in scripts if s.startswith(written)), b"")
        wishes = [self._by_bytes.get(rest[:size]) for size in range(len(rest), 0, -1)]
        return [token for token in wishes if token is not None]


def _await(hosted, workers):
    while hosted.is_awaited:
        workers.exchange(has_free_requests=False)
    assert not hosted.has_failed


def _logprobs(job: Job, tokens: list[int]) -> tuple[Logprob, ...]:
    if job.sampling.logprobs is None:
        return ()
    return tuple(Logprob(t, -0.5, ((t, -0.5),)[: job.sampling.logprobs]) for t in tokens)
