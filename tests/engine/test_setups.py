"""Jumps, vetoes, closing and preemption on the GPU's model runner, several engines and hybrids.

Each answer is compared with the one that transformers computes from the whole history.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from logitgate_grammar import JsonSchema, Regex
from tests.engine.setups import SETUPS, compare, complete, prompt, serving
from tests.server.helpers import STORY, Client, as_format, chances, one_of

pytestmark = [pytest.mark.engine, pytest.mark.extra]

JUMPY = r"([a-z]\d and then comes ){4}[a-z]"
VETOING = r"((x{200}|[a-w])\d){2}, and after that ((x{200}|[a-w])\d){2}"
NAMES = [
    pytest.param(name, marks=[pytest.mark.slow] if setup.is_slow else [])
    for name, setup in SETUPS.items()
]


@pytest.fixture(scope="module", params=NAMES)
def setup(request):
    return SETUPS[request.param]


@pytest.fixture(scope="module")
def served(setup, tmp_path_factory):
    with serving(setup, tmp_path_factory.mktemp("model")) as served:
        yield served


@pytest.fixture(scope="module")
def server(served):
    return served[0]


@pytest.fixture(scope="module")
def model(served):
    return served[1]


@pytest.fixture
def client(server):
    with closing(Client(server.url)) as client:
        yield client


def test_the_model_reads_what_was_jumped_over(client, model, setup):
    if setup.drafter:
        pytest.skip("its drafts take the place of short jumps; test_drafters.py has long ones")
    before = client.metric("logitgate_jumped_tokens_total")
    compare(client, model, [prompt(1), prompt(2)], JUMPY, max_tokens=60)
    assert client.metric("logitgate_jumped_tokens_total") >= before + 24


@pytest.mark.parametrize("jump", [True, False], ids=["jumps", "no-jumps"])
def test_the_model_forgets_what_was_vetoed(client, model, jump):
    """The bias asks for "x" at every position, where it never fits."""
    bias = dict.fromkeys(model.vocabulary.encode("x"), 100)
    before = client.metric("logitgate_vetoes_total")
    fields = {"max_tokens": 24, "logit_bias": bias, "jump_forward": jump}
    compare(client, model, [prompt(3), prompt(4)], VETOING, **fields)
    assert client.metric("logitgate_vetoes_total") >= before + 4


def test_penalties_count_the_answer_and_not_its_vetoed_tokens(client, model):
    bias = dict.fromkeys(model.vocabulary.encode("x"), 100)
    fields = {"max_tokens": 20, "logit_bias": bias, "jump_forward": False}
    pattern = r"(x{200}|[1-3]){20}"
    (text,) = compare(client, model, [prompt(5)], pattern, **fields, frequency_penalty=2)
    assert text != model.answer(prompt(5), Regex(pattern), **fields)


@pytest.mark.parametrize("jump", [True, False], ids=["jumps", "no-jumps"])
def test_the_budget_closes_an_answer(client, model, jump):
    bias = dict.fromkeys(model.vocabulary.encode("a"), 100)
    fields = {"max_tokens": 22, "logit_bias": bias, "jump_forward": jump}
    choice = complete(client, prompt(6), response_format=as_format(STORY), **fields)
    assert (choice.finish_reason, choice.closed_at) == ("length", "/title")
    assert json.loads(choice.text).keys() == {"title", "pages"}
    assert choice.text == model.answer(
        prompt(6), JsonSchema(STORY), **fields, ties_as_in=choice.text
    )


@pytest.mark.parametrize("jump", [True, False], ids=["jumps", "no-jumps"])
def test_the_history_goes_on_where_the_answer_goes_back(client, model, jump):
    """The model finishes its value with no mask, ends it at a line break, and chooses again."""
    if model.rounding > 0.01:
        pytest.skip("the answer does not show how ties fell in the history")
    bias = dict.fromkeys(model.vocabulary.encode("\n"), 100)
    fields = {"max_tokens": 12, "logit_bias": bias, "jump_forward": jump, "on_conflict": "force"}
    prompts, pattern = [prompt(50), prompt(51)], r"\d{3}-\d{3}"
    compare(client, model, prompts, pattern, **fields)
    assert any(model.decode(each, Regex(pattern), **fields).edits for each in prompts)


def test_preempted_requests_resume_with_their_jumps_and_vetoes(client, model):
    """Each outgrows its first blocks, for which the others have left no room."""
    bias = dict.fromkeys(model.vocabulary.encode("x"), 100)
    prompts = [prompt(seed, 20 + seed % 8) for seed in range(10, 20)]
    pattern = r"((x{200}|[a-w])\d and then comes ){7}[a-w]"
    before = client.metric("vllm:num_preemptions_total")
    compare(client, model, prompts, pattern, max_tokens=90, logit_bias=bias)
    assert client.metric("vllm:num_preemptions_total") > before
    report = client.http.get("/metrics").text
    by_engine = re.findall(r"^vllm:generation_tokens_total.* (\S+)$", report, re.M)
    assert min(map(float, by_engine)) > 0, "every engine must have had a share"


def test_a_free_answer_is_untouched_by_jumps_beside_it(client, model):
    with ThreadPoolExecutor(1) as pool:
        free = pool.submit(complete, client, prompt(7), max_tokens=16, ignore_eos=True)
        compare(client, model, [prompt(8)], JUMPY, max_tokens=60)
    text = free.result().text
    assert text == model.continuation(prompt(7), 16, ties_as_in=text)


def test_a_seed_repeats_across_jumps(client):
    fields = {"regex": JUMPY, "max_tokens": 60, "temperature": 2}
    first, again, other = (complete(client, prompt(9), **fields, seed=s).text for s in (1, 1, 2))
    assert first == again != other
    assert re.fullmatch(JUMPY, first)


def test_each_token_keeps_its_logprob(client, model):
    choice = complete(client, prompt(21), regex=r"[a-z]{2}[k-t]{6}", logprobs=1, max_tokens=12)
    assert "".join(choice.logprobs.tokens) == choice.text
    best = [max(top.values()) for top in choice.logprobs.top_logprobs]
    assert choice.logprobs.token_logprobs == best
    assert all(logprob < 0 for logprob in best), "no mask left it only one token"


def test_drafts_are_verified_under_the_masks_and_the_bias(client, model):
    """The prompt holds the answer's tokens, and the bias makes the model repeat some of them."""
    tokens = [*prompt(20), *model.vocabulary.encode("1111 and then comes 1212")]
    bias = {model.vocabulary.encode(digit)[0]: 9 for digit in "12"}
    compare(
        client, model, [tokens], r"(\d{6} and then comes ){2}\d+", max_tokens=36, logit_bias=bias
    )


def test_a_copy_takes_fewer_steps_than_tokens_and_keeps_its_seed(client, model, setup):
    """Penalties rule our drafts out, and this one is too small to change a sample."""
    if not setup.has_drafts:
        pytest.skip("test_drafts.py has those of V1")
    (one,) = model.vocabulary.encode("1")
    tokens, steps = [*prompt(22), *[one] * 12], []
    fields = {"regex": r"\d{20}", "logit_bias": {one: 8}, "seed": 5, "on_conflict": "force"}
    texts = set()
    for penalty in (1, 1.000001):
        before = client.metric("logitgate_steps_total")
        choice = complete(
            client, tokens, max_tokens=22, temperature=1.5, repetition_penalty=penalty, **fields
        )
        steps.append(client.metric("logitgate_steps_total") - before)
        texts.add(choice.text)
    assert len(texts) == 1
    assert steps[0] < steps[1] - 1


def test_first_choices_and_probabilities_are_those_before_the_mask(client, model):
    """In one batch with requests that ask for no probabilities, and with drafts where there are."""
    pattern, bias = r"\d{3} and then comes \d{3}", {model.vocabulary.encode("1")[0]: 9}
    fields = {"max_tokens": 20, "logit_bias": bias}
    prompts = [[*prompt(seed), *model.vocabulary.encode("111 and")] for seed in range(30, 34)]

    def ask(index):
        return complete(client, prompts[index], regex=pattern, confidence=index % 2, **fields)

    with ThreadPoolExecutor(len(prompts)) as pool:
        choices = list(pool.map(ask, range(len(prompts))))
    expected = [
        model.decode(each, Regex(pattern), **fields, ties_as_in=choice.text)
        for each, choice in zip(prompts, choices, strict=True)
    ]
    assert [choice.overruled for choice in choices] == [
        [{"pointer": "", "keyword": "regex", "wanted": each.conflicts[0].wanted}]
        for each in expected
    ]
    assert not any(hasattr(choice, "confidence") for choice in choices[::2])
    for choice, decoded in zip(choices[1::2], expected[1::2], strict=True):
        close = pytest.approx(decoded.probability, rel=0.02 + 2 * model.rounding, abs=0)
        assert choice.confidence == {"": close}


def test_a_decision_has_the_models_own_probabilities_beside_jumps(client, model):
    labels, text = [*"abcdefg", "a b", "b 1", "b 2"], "It is in the post. " * 4
    with ThreadPoolExecutor(1) as pool:
        deciding = pool.submit(client.decide, text, one_of(*labels), prior_correction=0)
        compare(client, model, [prompt(40)], JUMPY, max_tokens=60)
    expected = model.chances(
        f"{text}\n\nWhich is it?", [json.dumps({"answer": label}) for label in labels]
    )
    assert chances(deciding.result().answers[0]) == pytest.approx(
        expected, rel=4 * model.rounding + 0.01, abs=0
    )
