"""Images in requests, on the scripted engine, where one takes as many tokens as it is high."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from logitgate.pipeline.pipeline import Pipeline
from logitgate.settings import Settings
from tests.server.conftest import serving
from tests.server.helpers import STORY, as_format, as_tool, calls_of, generic_call, wait_until
from tests.server.pictures import data_url, image_part, plain, saved, showing
from tests.server.scripted import CONTEXT, MODEL

FIRST = "messages[0].content[0].image_url.url"
SECOND = "messages[0].content[1].image_url.url"
COLOURS = {(255, 0, 0): "red", (0, 0, 255): "blue"}


def seen(engine) -> str:
    """The last prompt, with each image's colour in the place of its tokens."""
    job, decode, text, end = engine.jobs[-1], engine.model.vocabulary.decode, "", 0
    for image in job.images:
        assert job.prompt[image.start : image.end] == (engine.model.vision.token,) * image.length
        colour = COLOURS[image.features.getpixel((0, 0))]
        text, end = f"{text}{decode(job.prompt[end : image.start])}[{colour}]", image.end
    assert job.prompt.count(engine.model.vision.token) == sum(each.length for each in job.images)
    return text + decode(job.prompt[end:])


def input_image(image, **more):
    return {"type": "input_image", "image_url": data_url(image), **more}


def test_images_keep_their_places_and_count_as_prompt(client, engine):
    reply = client.chat(showing(plain("red"), "Or", "rather", plain("blue", (9, 30)), "this?"))
    assert seen(engine) == "User:[red]Or\nrather[blue]\nthis?\nAssistant:"
    assert reply.usage.prompt_tokens == len(engine.jobs[-1].prompt) > 40


def test_every_choice_of_a_stream_sees_the_image_and_the_opening(client, engine):
    engine.script = '{"title": "Red", "pages": 1}'
    chunks = client.chunks(showing(plain()), response_format=as_format(STORY), n=2)
    for index in (0, 1):
        deltas = [c.delta for chunk in chunks for c in chunk.choices if c.index == index]
        assert "".join(delta.content or "" for delta in deltas) == engine.script
    assert [len(job.images) for job in engine.jobs] == [1, 1]
    assert seen(engine).endswith('[red]\nAssistant:{"title":')


def test_the_budget_is_what_the_image_leaves(client, engine):
    engine.script = '{"title": "' + "on and " * 200
    fields = {"response_format": as_format(STORY), "show_schema": False}
    reply = client.chat(showing(plain(size=(9, CONTEXT - 40))), **fields)
    assert json.loads(reply.choices[0].message.content).keys() == {"title", "pages"}
    assert CONTEXT - 5 < reply.usage.total_tokens < CONTEXT
    error = client.refusal(messages=showing(plain(size=(9, CONTEXT - 15))), **fields)
    assert error["code"] == "context_length_exceeded"
    assert f"{CONTEXT - 15} of them for images" in error["message"]


def test_a_tools_image_follows_its_result(client, engine):
    engine.script = generic_call("look", "{}")
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    result = showing("Taken.", plain("blue"), role="tool")[0] | {"tool_call_id": "1"}
    messages = [*showing(plain("red")), {"role": "assistant", "tool_calls": [call]}, result]
    assert calls_of(client.choice(messages, tools=[as_tool("look")])) == [("look", "{}")]
    assert seen(engine).index("[red]") < seen(engine).index("Taken.") < seen(engine).index("[blue]")


def test_responses_take_images_from_the_user_and_from_tools(client, engine):
    engine.script = "Blue."
    items = [
        {"role": "user", "content": [input_image(plain("red"), detail="auto", file_id=None)]},
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": [input_image(plain("blue"))]},
    ]
    reply = client.sdk.responses.create(model=MODEL, input=items)
    assert (reply.output_text, reply.usage.input_tokens) == ("Blue.", len(engine.jobs[-1].prompt))
    assert seen(engine).index("[red]") < seen(engine).index("look") < seen(engine).index("[blue]")


def test_a_begun_answer_is_continued(client, engine):
    engine.script = " red."
    messages = [*showing(plain()), {"role": "assistant", "content": "It is"}]
    assert client.text(messages, token_healing=False) == " red."
    assert seen(engine).endswith("[red]\nAssistant:It is")


def test_a_placeholder_in_the_users_text_stays_text(client, engine):
    client.chat(showing("Is <image> a tag?", plain()))
    assert "Is <image> a tag?[red]" in seen(engine)


@pytest.mark.parametrize(("detail", "size"), [("low", (512, 64)), ("high", (1024, 128))])
def test_low_detail_scales_down(client, engine, detail, size):
    image = plain(size=(1024, 128))
    client.chat(showing(image_part(image, detail=detail)))
    items = [{"role": "user", "content": [input_image(image, detail=detail)]}]
    client.sdk.responses.create(model=MODEL, input=items)
    assert [job.images[0].features.size for job in engine.jobs] == [size, size]


def test_tokenize_counts_the_image(client):
    messages = showing({"type": "image_url", "image_url": data_url(plain(size=(9, 100)))})
    count = client.http.post("/tokenize", json={"messages": messages}).json()["count"]
    assert count == client.chat(messages).usage.prompt_tokens > 100


def test_truncation_by_tokens_cuts_no_image(client, engine):
    messages = showing(plain("red", (9, 5)), "and", plain("blue", (9, 5)))
    kept = []
    for count in range(1, client.chat(messages).usage.prompt_tokens + 1):
        reply = client.chat(messages, truncate_prompt_tokens=count)
        kept.append(seen(engine).count("["))
        assert count - 5 < reply.usage.prompt_tokens <= count
        assert ("of the images" in str(getattr(reply, "warnings", ""))) == (kept[-1] < 2)
    assert kept == sorted(kept) and {*kept} == {0, 1, 2}


def test_truncation_by_exchanges_counts_the_images(client, engine):
    items = [
        {"role": "user", "content": [input_image(plain("red", (9, 300)))]},
        {"role": "assistant", "content": "Red."},
        {"role": "user", "content": [input_image(plain("blue", (9, 300)))]},
    ]
    client.sdk.responses.create(model=MODEL, input=items, truncation="auto")
    assert seen(engine) == "User:[blue]\nAssistant:"


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({"max_images": 1}, "1 images (max_images)"),
        ({"max_image_bytes": len(saved(plain()))}, "max_image_bytes"),
        ({"max_image_pixels": 200}, "max_image_pixels"),
    ],
)
def test_limits_are_on_a_requests_images_together(client_with, limit, words):
    client = client_with(**limit)
    client.chat(showing(plain()))
    error = client.refusal(messages=showing(plain(), plain()))
    assert (error["param"], error["code"]) == (SECOND, "limit_exceeded")
    assert words in error["message"]


def test_a_photo_fits_the_body_unless_the_operator_set_its_limit(client_with):
    body = {"messages": showing(image_part(saved(plain(size=(7000, 400)), "BMP")))}
    assert client_with().http.post("/v1/chat/completions", json=body).status_code == 200
    limited = client_with(max_body_bytes=8 << 20)
    assert limited.http.post("/v1/chat/completions", json=body).status_code == 413


REFUSALS = [
    ({"messages": showing(*[plain()] * 9)}, "messages[0].content[8].image_url.url", "model's own"),
    ({"messages": showing(plain(), role="system")}, FIRST, "role system"),
    ({"messages": showing(image_part("file:///receipt.png"))}, FIRST, "reads no files"),
    ({"messages": showing(image_part("/receipt.png"))}, FIRST, "reads no files"),
    ({"messages": showing(image_part("iVBORw0KGgo" * 9000))}, FIRST, "data:image/png;base64,"),
    ({"messages": showing(image_part("data:image/png;base64,b'aa'"))}, FIRST, "valid base64"),
    ({"messages": showing(plain(), b"%PDF-1.7")}, SECOND, "is a PDF"),
    ({"messages": showing({"type": "image_url"})}, "messages[0].content[0].image_url", "required"),
    ({"messages": showing(image_part("x", detail="4k"))}, FIRST[:-3] + "detail", "low"),
    ({"messages": showing(image_part("x") | {"max_pixels": 9})}, FIRST[:22], "max_pixels"),
    ({"messages": showing({"type": "video_url"})}, "messages[0].content[0].type", "video and"),
    ({"messages": showing({"type": "file"})}, "messages[0].content[0].type", "files are not"),
    ({"messages": [{"role": "user", "images": ["x"]}]}, "messages[0].images", "not supported"),
    ({"messages": showing(plain()), "mm_processor_kwargs": {"a": 1}}, "mm_processor_kwargs", "not"),
]


def test_refusals_name_the_field(client):
    for body, param, words in REFUSALS:
        error = client.refusal(**body)
        assert error["param"] == param and words in error["message"]
    stored = [{"role": "user", "content": [{"type": "input_image", "file_id": "file-1"}]}]
    assert "file_id is not supported" in client.refusal("/v1/responses", input=stored)["message"]


def test_a_text_model_says_that_it_is_one(shared_engine, prompter):
    with serving(Pipeline(Settings(model=MODEL), shared_engine, prompter)) as client:
        error = client.refusal(messages=showing(plain()))
    assert error["param"] == FIRST and f"{MODEL} takes only text" in error["message"]


def test_text_does_not_wait_behind_images(client, engine, monkeypatch):
    waiting, release, load = [], threading.Event(), Image.Image.convert

    def slow(*args, **kwargs):
        waiting.append(True)
        release.wait(120)
        return load(*args, **kwargs)

    messages = showing(plain())
    monkeypatch.setattr(Image.Image, "convert", slow)
    with ThreadPoolExecutor(40) as pool:  # more than the event loop has threads
        replies = [pool.submit(client.chat, messages) for _ in range(40)]
        try:
            wait_until(lambda: waiting and client.metric("logitgate_open_answers") == 40)
            assert client.http.post("/tokenize", json={"prompt": "a"}, timeout=60).is_success
            assert not any(reply.done() for reply in replies)
        finally:
            release.set()
    assert all(reply.result().choices for reply in replies)


def test_anthropics_images_may_be_in_a_tools_result(client, engine):
    data = data_url(plain()).partition(",")[2]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    messages = [
        {"role": "user", "content": [image, {"type": "text", "text": "And the next?"}]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "a", "content": [image]}],
        },
    ]
    client.message(messages, max_tokens=5)
    assert len(engine.jobs[-1].images) == 2
