"""No step reads a wrong slot, whatever jumps, vetoes, preemptions and lost workers do."""

import itertools
import random

import pytest
from vllm.v1.request import RequestStatus

from loadtests.simulated_gpu.releases import attention_layer, recurrent_layer
from logitgate.engine.vllm import async_scheduler
from logitgate.engine.vllm.async_scheduler import AsyncConstrainedScheduler
from logitgate.engine.vllm.scheduler import ConstrainedScheduler
from tests.engine.rig import Rig, configure, steady
from tests.engine.runner import BUDGET, CLOSING, Model, Runner

ANSWERS_PER_ROUND = 20
PATTERNS = [
    r"\d{1,4} and then there comes a long run of words that the model has no say in:\d{1,3}",
    r"((x{200}|\d) and then it comes:){2}\d",  # its "x" is vetoed
    r"(\d and then a few more words come along:){3}\d",
    r"(\d and so on and so forth:){4}",
    r"\d{5}",
    CLOSING,
]
CACHES = {
    "attention": ([attention_layer(2)], 38),
    "window": ([attention_layer(4), attention_layer(2, window=5)], 50),
    "recurrent": ([attention_layer(2), recurrent_layer(2, is_cached=True)], 42),
}
"""The layers, and a number of blocks that holds the longest request and little more."""


@pytest.fixture(scope="module")
def config():
    flags = ["--enable-prefix-caching", "--max-num-batched-tokens=48", "--max-num-seqs=8"]
    return configure(*flags)


@pytest.fixture(scope="module")
def model():
    return Model()


class Traffic:
    """Requests that share prompts, go on from each other's answers, and sometimes leave."""

    def __init__(self, rig, model, rng):
        self._rig, self._model, self._rng = rig, model, rng
        self._texts = [[100 + i] * 30 for i in range(2)]
        self.expected = {}

    def add(self):
        rng = self._rng
        prompt = rng.choice(self._texts[-6:])[: rng.choice([1, 2, 3, rng.randint(4, 30)])]
        prompt += rng.choice([[], [rng.randrange(200, 300)]])
        pattern, jump = rng.choice(PATTERNS), rng.random() < 0.8
        name, priority = str(len(self.expected)), rng.choice(range(4))
        request = self._rig.add(
            name, pattern, prompt=prompt, budget=BUDGET, jump=jump, priority=priority, wait=False
        )
        self.expected[request] = answer = self._model.answer(prompt, pattern, jump)
        self._texts.append(prompt + answer[:-1])

    def abort(self):
        if names := sorted(self._rig.scheduler.requests):
            name = self._rng.choice(names)
            self._rig.scheduler.finish_requests([name], RequestStatus.FINISHED_ABORTED)


def run_round(rig, model, rng, is_async):
    """Returns the answers that were finished, their preemptions, and the hits in the cache."""
    runner, traffic = Runner(model, rig.scheduler), Traffic(rig, model, rng)
    while len(traffic.expected) < ANSWERS_PER_ROUND:
        if rng.random() < 0.5:
            traffic.add()
        if rng.random() < 0.01:
            traffic.abort()
        if rng.random() < 0.01 and rig.workers.workers:
            rig.workers.kill(rng.choice(sorted(rig.workers.workers)))
        runner.step(is_async)
    runner.finish(is_async)
    finished = [r for r in traffic.expected if r.status != RequestStatus.FINISHED_ABORTED]
    for request in finished:
        assert list(request.output_token_ids) == traffic.expected[request]
    return len(finished), sum(request.num_preemptions for request in finished), runner.cache_hits


@pytest.mark.parametrize("answers", [150, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize(
    "kind", [ConstrainedScheduler, AsyncConstrainedScheduler], ids=["sync", "async"]
)
def test_every_slot_that_is_read_holds_the_readers_history(
    config, model, monkeypatch, kind, cache, answers
):
    steady(monkeypatch, model.vocabulary)
    rng, now = random.Random(0), itertools.count()
    # No thread and no clock has a say, so that a failure can be repeated.
    monkeypatch.setattr(async_scheduler, "perf_counter", lambda: next(now) / 5000)
    layers, least_blocks = CACHES[cache]
    rounds = []
    while sum(finished for finished, _, _ in rounds) < answers:
        rig = Rig(config, model.vocabulary, kind, least_blocks + rng.randrange(12), layers)
        rig.play_v2()
        rig.workers.is_stalled = lambda _: rng.random() < 0.3
        rounds.append(run_round(rig, model, rng, is_async=kind is AsyncConstrainedScheduler))
    _, preemptions, hits = map(sum, zip(*rounds, strict=True))
    assert min(preemptions, hits) > answers / 10, "or the traffic would show little"
