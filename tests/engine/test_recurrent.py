"""Recurrent states under vLLM's real scheduler, with and without steps that are started ahead."""

import itertools

import pytest

from loadtests.scheduler import BLOCK
from loadtests.simulated_gpu.releases import attention_layer, recurrent_layer
from logitgate.engine.vllm.async_scheduler import AsyncConstrainedScheduler
from logitgate.engine.vllm.scheduler import ConstrainedScheduler
from tests.engine.rig import Rig, configure, steady
from tests.engine.runner import BUDGET, CLOSING, JUMPY, VETOING, Model, Runner

LAYERS = [attention_layer(BLOCK), recurrent_layer(BLOCK, is_cached=False)]

pytestmark = pytest.mark.parametrize(
    "kind", [ConstrainedScheduler, AsyncConstrainedScheduler], ids=["sync", "async"]
)


@pytest.fixture(scope="module")
def config():
    return configure()


@pytest.fixture(scope="module")
def model():
    return Model()


@pytest.fixture
def run(kind, config, model, monkeypatch):
    """Checks each prompt's answer, and returns how often a request had to start over."""
    steady(monkeypatch, model.vocabulary)

    def run(pattern, prompts=([100, 101], [102]), jump=True, blocks=32, stalls=(False,)):
        rig = Rig(config, model.vocabulary, kind, blocks, LAYERS)
        rig.play_v2()
        runner = Runner(model, rig.scheduler)
        requests = [rig.add(str(p), pattern, prompt=p, budget=BUDGET, jump=jump) for p in prompts]
        turns = itertools.cycle(stalls)
        rig.workers.is_stalled = lambda _: next(turns)
        runner.finish(is_async=kind is AsyncConstrainedScheduler)
        answers = [list(request.output_token_ids) for request in requests]
        assert answers == [model.answer(prompt, pattern, jump) for prompt in prompts]
        return runner.restarts

    return run


def test_a_jump_computes_nothing_again(run):
    assert run(JUMPY) == 0


@pytest.mark.parametrize("jump", [True, False], ids=["jumps", "no-jumps"])
@pytest.mark.parametrize("pattern", [VETOING, CLOSING], ids=["veto", "closing"])
def test_a_token_that_is_taken_back_leaves_no_trace(run, pattern, jump):
    run(pattern, jump=jump)


@pytest.mark.parametrize("pattern", [JUMPY, VETOING], ids=["jump", "veto"])
def test_steps_that_are_sat_out_and_preemptions_leave_no_trace(run, pattern):
    run(
        pattern,
        [[100 + i] * (20 + i) for i in range(5)],
        blocks=9,
        stalls=(True, True, False, False, True),
    )


def test_an_answer_whose_steps_are_all_late_does_not_start_over_at_each(run):
    restarts = run(r"\d{20}", [[100]], stalls=[True] * 9 + [False])
    assert restarts <= 2, "only at the first, and at the end token, which is sampled again"
