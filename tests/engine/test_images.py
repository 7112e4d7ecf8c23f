"""A real vision model reads a receipt."""

from contextlib import closing

import pytest
from pydantic import BaseModel

from loadtests.servers import running
from tests.docs import code_of, run_code
from tests.engine.conftest import ENV
from tests.server.helpers import Client, one_of
from tests.server.pictures import data_url, plain, receipt, showing
from tests.server.scripted import VISION_MODEL

pytestmark = pytest.mark.engine

FLAGS = [
    f"--model={VISION_MODEL}",
    "--dtype=float32",
    "--max-model-len=512",
    "--kv-cache-memory-bytes=128M",
    "--gpu-memory-utilization=0.2",
    "--max-num-batched-tokens=64",  # so few that an image is split over steps
    "--max-num-seqs=4",
    '--mm-processor-kwargs={"do_image_splitting": false}',  # one tile, where it would take 17
]
QUESTION = "What is the total of this receipt?"


class Receipt(BaseModel):
    total: float
    shop_name: str


@pytest.fixture(scope="module")
def client():
    with running(FLAGS, env=ENV) as server, closing(Client(server.url)) as client:
        yield client
        assert client.http.get("/health").status_code == 200


def read(client, image, **fields):
    return client.sdk.chat.completions.parse(
        model=VISION_MODEL,
        messages=showing(image, QUESTION),
        response_format=Receipt,
        temperature=0,
        max_tokens=48,
        extra_body=fields,
    )


def test_the_total_is_read_with_jumps_and_without(client):
    jumped = read(client, receipt("23.75"), trace=True).choices[0]
    stepped = read(client, receipt("23.75"), jump_forward=False, cache_salt="anew").choices[0]
    assert jumped.message.parsed.total == 23.75
    assert jumped.message.content == stepped.message.content
    assert {"text": "shop", "origin": "jump"} in jumped.tokens


def test_the_recipe_reads_a_receipt(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    receipt("48.10").save("receipt.png")
    run_code(code_of("docs/quickstart.md", "Read a receipt", client.url))
    assert capsys.readouterr().out == "48.1\n"


def test_the_prefix_cache_tells_images_apart(client):
    """The first request is refused after its image was processed, so the engine never got it."""
    error = client.refusal(messages=showing(receipt("61.20"), "far " * 480))
    assert error["code"] == "context_length_exceeded" and "of them for images" in error["message"]
    first = read(client, receipt("23.75"))
    other, again = read(client, receipt("61.20"), n=2), read(client, receipt("23.75"))
    assert [choice.message.parsed.total for choice in other.choices] == [61.2, 61.2]
    assert again.choices[0].message.content == first.choices[0].message.content
    cached = [reply.usage.prompt_tokens_details.cached_tokens for reply in (other, again)]
    assert cached[0] + 64 <= cached[1] <= again.usage.prompt_tokens


def test_responses_stream_a_choice_about_an_image(client):
    image = {"type": "input_image", "image_url": data_url(plain("blue")), "detail": "low"}
    question = {"type": "input_text", "text": "Which colour is this <image>?"}
    with client.sdk.responses.stream(
        model=VISION_MODEL,
        input=[{"role": "user", "content": [image, question]}],
        temperature=0,
        extra_body={"choice": [" Red.", " Green.", " Blue."], "show_schema": False},
    ) as stream:
        assert stream.get_final_response().output_text == " Blue."


def test_a_prompt_that_lost_its_beginning_keeps_its_image(client):
    messages = showing("Hello. " * 20, receipt("23.75"), QUESTION)
    reply = client.chat(messages, truncate_prompt_tokens=90, temperature=0, max_tokens=16)
    assert reply.usage.prompt_tokens == 90 and "23.75" in reply.choices[0].message.content


@pytest.mark.parametrize("colour", ["red", "blue"])
def test_each_question_of_a_decision_sees_the_image(client, colour):
    shown = [{"type": "input_image", "image_url": data_url(plain(colour, (64, 64)))}]
    asked = ["What colour is this?", "Name the colour of the image."]
    questions = [one_of("red", "green", "blue", instructions=each) for each in asked]
    answers = client.decide([{"role": "user", "content": shown}], *questions).answers
    assert [answer.choice for answer in answers] == [colour, colour]
