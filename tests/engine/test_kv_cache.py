"""No step reads a wrong slot, whatever jumps, vetoes, drafts, preemptions and lost workers do."""

import itertools
import random
from collections import Counter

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
FOR_DRAFTS = [r"[12]{30}", r"[a-w]+( and so on, [a-w]+)*[.]"]
"""Our own drafts are often right under the first, and the second has free runs."""
CACHES = {
    "attention": ([attention_layer(2)], 38),
    "window": ([attention_layer(4), attention_layer(2, window=5)], 50),
    "recurrent": ([attention_layer(2), recurrent_layer(2, is_cached=True)], 42),
}
"""The layers, and a number of blocks that holds the longest request and little more."""


FLAGS = ["--enable-prefix-caching", "--max-num-batched-tokens=48", "--max-num-seqs=8"]
DRAFT = 3


@pytest.fixture(scope="module")
def config():
    return configure(*FLAGS)


@pytest.fixture(scope="module")
def model():
    return Model()


class Traffic:
    """Requests that share prompts, go on from each other's answers, and sometimes leave."""

    def __init__(self, rig, model, rng):
        self._rig, self._model, self._rng = rig, model, rng
        self._texts = [[100 + i] * 30 for i in range(2)]
        has_drafts = rig.scheduler._has_own_drafts or rig.scheduler.num_spec_tokens > 0
        self._patterns = PATTERNS + FOR_DRAFTS * has_drafts
        self.expected = {}

    def add(self):
        rng = self._rng
        prompt = rng.choice(self._texts[-6:])[: rng.choice([1, 2, 3, rng.randint(4, 30)])]
        prompt += rng.choice([[], [rng.randrange(200, 300)]])
        pattern, jump = rng.choice(self._patterns), rng.random() < 0.8
        name, priority = str(len(self.expected)), rng.choice(range(4))
        request = self._rig.add(
            name, pattern, prompt=prompt, budget=BUDGET, jump=jump, priority=priority, wait=False
        )
        self.expected[request] = answer = self._model.answer(prompt, pattern, jump)
        self._texts.append(prompt + answer[:-1])

    def propose(self, name, history):
        """Mostly what the answer goes on with, and else a digit, an "x" or padding."""
        (request,) = (each for each in self.expected if each.request_id == name)
        ahead = self.expected[request][len(history) - request.num_prompt_tokens :] + [-1] * DRAFT
        wrong = [*self._model.vocabulary.encode("12x"), -1]
        return [t if self._rng.random() < 0.8 else self._rng.choice(wrong) for t in ahead[:DRAFT]]

    def abort(self):
        if names := sorted(self._rig.scheduler.requests):
            name = self._rng.choice(names)
            self._rig.scheduler.finish_requests([name], RequestStatus.FINISHED_ABORTED)


def run_round(rig, model, rng, is_async):
    """Counts what has happened."""
    runner, traffic = Runner(model, rig.scheduler), Traffic(rig, model, rng)
    if rig.scheduler.num_spec_tokens:
        runner.propose = traffic.propose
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
    return Counter(
        answers=len(finished),
        preemptions=sum(request.num_preemptions for request in finished),
        hits=runner.cache_hits,
        accepted=runner.accepted,
        loads=runner.loads,
    )


@pytest.fixture(params=[ConstrainedScheduler, AsyncConstrainedScheduler], ids=["sync", "async"])
def kind(request):
    return request.param


@pytest.fixture(
    params=[
        pytest.param(150, marks=pytest.mark.extra),
        pytest.param(10_000, marks=pytest.mark.slow),
    ]
)
def fuzz(request, model, monkeypatch, kind):
    """It checks that each of `events` was common, or the traffic would show little."""
    steady(monkeypatch, model.vocabulary)
    rng, now = random.Random(0), itertools.count()
    # No thread and no clock has a say, so that a failure can be repeated.
    monkeypatch.setattr(async_scheduler, "perf_counter", lambda: next(now) / 5000)

    def fuzz(config, cache, *events, **of_scheduler):
        (layers, least_blocks), counts = CACHES[cache], Counter()
        while counts["answers"] < request.param:
            rig = Rig(config, model.vocabulary, kind, least_blocks + rng.randrange(12), layers)
            rig.play_v2()
            vars(rig.scheduler).update(of_scheduler)
            rig.workers.is_stalled = lambda _: rng.random() < 0.3
            counts += run_round(rig, model, rng, is_async=kind is AsyncConstrainedScheduler)
        for event in ("preemptions", *events):
            assert counts[event] > request.param / 10, counts

    return fuzz


@pytest.mark.parametrize("cache", CACHES)
def test_every_slot_that_is_read_holds_the_readers_history(fuzz, config, cache):
    fuzz(config, cache, "hits")


@pytest.mark.parametrize("cache", ["attention", "window"])
@pytest.mark.parametrize(
    "drafts", [{"num_spec_tokens": DRAFT}, {"_has_own_drafts": True}], ids=["vLLM's", "ours"]
)
def test_drafts_change_no_slot_and_no_answer(fuzz, config, cache, drafts):
    fuzz(config, cache, "accepted", **drafts)


def test_blocks_come_back_from_offloading_as_they_were(fuzz):
    fuzz(configure(*FLAGS, "--kv-offloading-size=1"), "attention", "loads")
