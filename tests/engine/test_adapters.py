"""LoRA adapters on real vLLM, against transformers with each adapter merged into its weights."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product

import openai
import psutil
import pytest
import torch

from loadtests.servers import running
from logitgate.engine.vllm import adapters
from logitgate.errors import StartupError
from logitgate_grammar import Regex
from tests.engine.setups import ENV, FLAGS, ON_CPU, v2_runner
from tests.engine.test_setups import JUMPY, prompt
from tests.engine.tiny_adapters import ATTENTION, MLP, adapted, save_adapter
from tests.engine.tiny_model import TinyModel
from tests.server.helpers import Client, chances, one_of, wait_until

RUNNERS = {"default": ([], {}), "v2-async": (["--async-scheduling"], v2_runner("async_on_cpu"))}
CONFIG = {"r": 4, "lora_alpha": 8, "target_modules": ["q_proj"]}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp
    return {
        "base": TinyModel(folder("base")),
        "small": adapted(folder("small"), 4, ["q_proj", "v_proj"]),
        "large": adapted(folder("large"), 24, ATTENTION + MLP),  # above vLLM's default rank
    }


@pytest.fixture(
    scope="module", params=["default", pytest.param("v2-async", marks=pytest.mark.slow)]
)
def server(request, models):
    flags, env = RUNNERS[request.param]
    modules = [f"{name}={models[name].folder.parent}" for name in ("small", "large")]
    flags = [*FLAGS, *flags, "--served-model-name=base", "--stall-seconds=3"]
    flags += [f"--model={models['base'].folder}", "--lora-modules", *modules]
    with running(flags, env=ENV | env) as server:
        yield server


@pytest.fixture
def client(server):
    with closing(Client(server.url)) as client:
        yield client


def complete(client, name, tokens, **fields):
    return client.sdk.completions.create(
        model=name, prompt=tokens, temperature=0, extra_body=fields
    )


def compare(client, models, prompts, pattern, **fields):
    """Sends each prompt to each model, all at once."""
    cases = list(product(prompts, models))

    def ask(tokens, name):
        return complete(client, name, tokens, regex=pattern, **fields).choices[0].text

    with ThreadPoolExecutor(len(cases)) as pool:
        texts = list(pool.map(ask, *zip(*cases, strict=True)))
    assert texts == [models[name].answer(p, Regex(pattern), **fields) for p, name in cases]
    assert len(set(texts)) == len(texts), "the answers must depend on the adapter"


@pytest.mark.engine
def test_adapters_share_a_batch_with_the_base_across_jumps_vetoes_and_preemption(client, models):
    bias = dict.fromkeys(models["base"].vocabulary.encode("x"), 100)
    pattern = r"((x{200}|[a-w])\d and then comes ){7}[a-w]"
    prompts = [prompt(seed, 20 + seed) for seed in range(3)]
    compare(client, models, prompts, pattern, max_tokens=90, logit_bias=bias)
    assert client.metric("logitgate_jumped_tokens_total") > 0
    assert client.metric("logitgate_vetoes_total") > 0
    assert client.metric("vllm:num_preemptions_total") > 0


@pytest.mark.engine
def test_drafts_and_scored_prompts_go_beside_adapters(client, models):
    """Both take more than one row of logits for a request."""
    vocabulary = models["base"].vocabulary
    tokens = [*prompt(20), *vocabulary.encode("1111 and then comes 1212")]
    bias = {vocabulary.encode(digit)[0]: 4 for digit in "12"}
    pattern = r"(\d{6} and then comes ){2}\d{6}"
    with ThreadPoolExecutor(1) as pool:
        comparing = pool.submit(
            compare, client, models, [tokens], pattern, max_tokens=40, logit_bias=bias
        )
        scoring = {"prompt": [prompt(5)] * 3, "echo": True, "logprobs": 0, "max_tokens": 0}
        reply = client.http.post("/v1/completions", json={"model": "large", **scoring}).json()
    comparing.result()
    logits = torch.from_numpy(models["large"]._logits(prompt(5)[:-1]))
    expected = pytest.approx(logits.log_softmax(0)[prompt(5)[-1]].item(), abs=0.01)
    scores = [choice["logprobs"]["token_logprobs"][-1] for choice in reply["choices"]]
    assert scores == [expected] * 3


@pytest.mark.engine
def test_each_adapter_has_a_prefix_cache_of_its_own(client, models):
    tokens = prompt(40, 40)
    for name, model in models.items():
        expected = model.answer(tokens, Regex(JUMPY), max_tokens=60)
        for cached in (0, 32):
            reply = complete(client, name, tokens, regex=JUMPY, max_tokens=60)
            assert (reply.model, reply.choices[0].text) == (name, expected)
            assert reply.usage.prompt_tokens_details.cached_tokens == cached


@pytest.mark.engine
def test_only_the_listed_names_are_served(client):
    assert [model.id for model in client.sdk.models.list()] == ["base", "small", "large"]
    with pytest.raises(openai.NotFoundError):
        complete(client, "smal", prompt(1))


@pytest.mark.engine
def test_health_fails_while_the_engine_is_frozen(server, client):
    """It is here because this server has little patience, and another would take long to start."""
    children = psutil.Process(server.process.pid).children(recursive=True)
    (engine,) = (child for child in children if child.name().startswith("VLLM::Engine"))
    with ThreadPoolExecutor(1) as pool:
        engine.suspend()
        try:
            held = pool.submit(complete, client, "base", prompt(1), max_tokens=1)
            wait_until(lambda: client.http.get("/health").status_code == 503)
            assert client.http.get("/health").json()["error"]["code"] == "engine_stalled"
        finally:
            engine.resume()
    assert held.result().choices
    wait_until(lambda: client.http.get("/health").is_success)
    assert client.http.get("/version").json()["vllm"].startswith("0.")


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"use_dora": True}, "DoRA"), ({"r": 1024}, "rank 1024"), ({"r": "many"}, "not supported")],
)
def test_an_adapter_that_cannot_run_is_refused_before_the_engine_starts(tmp_path, changes, words):
    save_adapter(tmp_path, {}, **CONFIG | changes)
    with pytest.raises(StartupError, match=f"^cannot load the adapter mine: .*{words}"):
        adapters.engine_defaults({"mine": str(tmp_path)})


def test_damaged_weights_are_refused(tmp_path):
    save_adapter(tmp_path, {}, **CONFIG)
    (tmp_path / "adapter_model.safetensors").write_text("a pointer to a large file")
    with pytest.raises(StartupError, match="cannot load the adapter mine"):
        adapters.engine_defaults({"mine": str(tmp_path)})


@pytest.mark.skipif(not ON_CPU, reason="a GPU takes these")
@pytest.mark.parametrize("is_pickled", [False, True])
def test_a_cpu_refuses_an_adapter_of_the_output_layer(tmp_path, is_pickled):
    weights = {"base_model.model.lm_head.lora_A.weight": torch.zeros(4, 8)}
    save_adapter(tmp_path, weights, **CONFIG)
    if is_pickled:
        (tmp_path / "adapter_model.safetensors").unlink()
        torch.save(weights, tmp_path / "adapter_model.bin")
    with pytest.raises(StartupError, match="lm_head"):
        adapters.engine_defaults({"mine": str(tmp_path)})


def test_the_engine_gets_room_for_the_largest_rank_of_any_layer(tmp_path):
    save_adapter(tmp_path, {}, **CONFIG, rank_pattern={"v_proj": 40})
    assert adapters.engine_defaults({"mine": str(tmp_path)})["max_lora_rank"] == 64


@pytest.mark.engine
def test_a_decision_is_the_named_adapters(client, models):
    for name, model in models.items():
        fields = {"input": "Woof", "questions": [one_of("a", "b")], "model": name}
        [answer] = client.sdk.decisions.create(**fields, extra_body={"prior_correction": 0}).answers
        expected = model.chances("Woof\n\nWhich is it?", ['{"answer": "a"}', '{"answer": "b"}'])
        assert chances(answer) == pytest.approx(expected, rel=0.01)
