"""Images keep their features and their M-RoPE positions through jumps, vetoes and preemption.

Each answer is compared with the one that transformers computes from the whole history.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from loadtests.servers import running
from logitgate_grammar import Regex
from tests.engine.setups import ENV, FLAGS, v2_runner
from tests.engine.tiny_qwen_vl import TinyQwenVl
from tests.server.helpers import Client
from tests.server.pictures import showing

pytestmark = [pytest.mark.engine, pytest.mark.slow]

JUMPY = r"([a-z]\d and then comes ){6}[a-z]"
VETOING = r"((x{200}|[a-w])\d){2}, and after that ((x{200}|[a-w])\d){2}"
RUNNERS = {
    # With no prefix cache, a preempted request needs its pixels again.
    "uncached": (["--no-enable-prefix-caching"], {}),
    "two-front-ends": (["--api-server-count=2"], {}),
    "v2-async": (["--async-scheduling"], v2_runner("async_on_cpu")),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return TinyQwenVl(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module", params=RUNNERS)
def client(request, model):
    flags, env = RUNNERS[request.param]
    with (
        running([f"--model={model.folder}", *FLAGS, *flags], env=ENV | env) as server,
        closing(Client(server.url)) as client,
    ):
        yield client


def noise(seed, rows=4, columns=5):
    """It takes a token for each row and column."""
    pixels = np.random.default_rng(seed).integers(256, size=(rows, columns, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize((28 * columns, 28 * rows))


def compare(client, model, questions, pattern, n=1, **fields):
    """Sends the questions at once."""

    def ask(parts):
        return client.chat(
            showing(*parts), regex=pattern, n=n, temperature=0, show_schema=False, **fields
        )

    with ThreadPoolExecutor(len(questions)) as pool:
        replies = list(pool.map(ask, questions))
    texts = [reply.choices[0].message.content for reply in replies]
    for parts, reply, text in zip(questions, replies, texts, strict=True):
        prompt = model.show(parts)
        assert reply.usage.prompt_tokens == len(prompt)
        assert text == model.answer(prompt, Regex(pattern), **fields)
        assert [choice.message.content for choice in reply.choices] == [text] * n
    assert len(set(texts)) == len(texts), "the answers must depend on the images"


def test_jumps_keep_the_positions(client, model):
    before = client.metric("logitgate_jumped_tokens_total")
    questions = [[noise(1), "a"], [noise(2), "a"], ["a", noise(3, 2, 9), noise(4, 6, 3)], ["a"]]
    compare(client, model, questions, JUMPY, max_tokens=70)
    assert client.metric("logitgate_jumped_tokens_total") >= before + 48


def test_a_copy_right_after_a_jump_keeps_the_positions(client, model):
    bias = dict.fromkeys(model.vocabulary.encode("1"), 100)
    pattern = r"([a-w] and then there comes:\d{5}[a-w]{6}){2}"
    questions = [[noise(seed), "and then there comes:11111111"] for seed in (11, 12)]
    compare(client, model, questions, pattern, max_tokens=60, logit_bias=bias)


@pytest.mark.parametrize("jump", [True, False], ids=["jumps", "no-jumps"])
def test_vetoes_keep_the_positions(client, model, jump):
    before = client.metric("logitgate_vetoes_total")
    bias = dict.fromkeys(model.vocabulary.encode("x"), 100)
    fields = {"max_tokens": 24, "logit_bias": bias, "jump_forward": jump}
    compare(client, model, [[noise(5)], [noise(6, 3, 7)]], VETOING, **fields)
    assert client.metric("logitgate_vetoes_total") >= before + 4


def test_a_preempted_request_sees_its_image_again(client, model):
    """The choices of one request alone outgrow the KV cache."""
    before = client.metric("vllm:num_preemptions_total")
    compare(client, model, [[noise(seed)] for seed in range(10, 14)], JUMPY, n=5, max_tokens=70)
    assert client.metric("vllm:num_preemptions_total") > before


def test_an_image_that_the_template_leaves_out_is_a_400(client):
    error = client.refusal(messages=showing(noise(1)), chat_template_kwargs={"blind": True})
    assert error["param"] == "messages" and "no place for" in error["message"]
