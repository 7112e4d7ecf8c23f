"""Beside a drafter of vLLM's, answers are those that transformers computes with none."""

from contextlib import closing

import pytest

from tests.engine.setups import DRAFTERS, compare, complete, prompt, serving
from tests.server.helpers import Client

pytestmark = pytest.mark.engine

IN_CI = "eagle"
NAMES = [pytest.param(name, marks=[] if name == IN_CI else [pytest.mark.slow]) for name in DRAFTERS]


@pytest.fixture(scope="module", params=NAMES)
def served(request, tmp_path_factory):
    with (
        serving(DRAFTERS[request.param], tmp_path_factory.mktemp("model")) as (server, model),
        closing(Client(server.url)) as client,
    ):
        yield request.param, client, model


def test_answers_hold_through_jumps_vetoes_closing_and_preemption(served):
    """The "x" is vetoed wherever it may stand, and the budget ends the last run."""
    name, client, model = served
    (one,), (x,) = map(model.vocabulary.encode, "1x")
    free = r"[^x\n]{14}(x{200}|[a-w])"
    pattern = rf"{free} and 11 so {free} and then there comes a run that is worth a jump:[^x\n]+[.]"
    bias = {x: 100, one: 0 if name == "draft-model" else 7}
    counters = [
        *("logitgate_jumped_tokens_total", "logitgate_vetoes_total", "vllm:num_preemptions_total"),
        *("vllm:spec_decode_num_drafts_total", "vllm:spec_decode_num_accepted_tokens_total"),
    ]
    before = list(map(client.metric, counters))
    prompts = [prompt(seed, 20 + seed % 8) for seed in range(60, 66)]
    compare(client, model, prompts, pattern, max_tokens=64, logit_bias=bias, on_conflict="force")
    jumped, vetoes, preemptions, drafts, accepted = (
        client.metric(counter) - count for counter, count in zip(counters, before, strict=True)
    )
    print(f"{jumped=} {vetoes=} {preemptions=} {drafts=} {accepted=}")
    assert vetoes >= len(prompts)
    assert preemptions > 0
    assert jumped > 0 or name == "gated-delta-mtp"
    assert accepted > drafts / 2 or name in ("eagle3", "eagle-late"), "or it would show little"


def test_a_seeds_answer_does_not_depend_on_where_the_drafts_fall(served):
    _, client, model = served
    bias = dict.fromkeys(model.vocabulary.encode("12"), 1)  # so that the model takes no detour
    fields = {"temperature": 2, "seed": 3, "max_tokens": 20, "logit_bias": bias}
    fields["on_conflict"] = "force"
    whole = complete(client, prompt(70), regex="[12]{14}", **fields).text
    begun = [*prompt(70), *model.vocabulary.encode(whole[:2])]
    assert complete(client, begun, regex="[12]{12}", **fields).text == whole[2:]
    assert set(whole) == {"1", "2"}
