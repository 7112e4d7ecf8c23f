"""Each stated limit, at its default where that is cheap: just within it, and just beyond."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate.api.openai.requests.chat import ChatRequest
from logitgate.api.openai.requests.wire import has_more_values
from logitgate.core.generation import Delta
from logitgate.errors import RequestError, SlowClientError
from logitgate.pipeline import streams
from logitgate.pipeline.pipeline import Pipeline
from logitgate.pipeline.streams import Interruption
from logitgate.settings import Limits, Settings
from logitgate.workers.compiler import Compiler
from logitgate.workers.limits import LimitError, check_source
from logitgate.workers.pool import running_workers
from logitgate_grammar import (
    Alternatives,
    Choice,
    Concatenation,
    Gbnf,
    JsonSchema,
    LarkGrammar,
    Named,
    Regex,
    Repetition,
    Vocabulary,
)
from tests.server.conftest import serving
from tests.server.helpers import HELLO, as_format, as_tool, wait_until
from tests.server.scripted import CONTEXT, MODEL

JSON = {"content-type": "application/json"}
IS_IT = {"type": "predicate", "instructions": "Is it?"}


def nested(depth):
    schema = {"type": "null"}
    for _ in range(depth):
        schema = {"type": "object", "properties": {"enum": schema}}
    return schema


def names(count):
    return [str(number) for number in range(count)]


SIZED = [
    ("max_schema_bytes", 2 << 20, lambda size: JsonSchema({"title": "a" * (size - 12)})),
    ("max_schema_depth", 128, lambda size: JsonSchema(nested(size))),
    ("max_members", 10_000, lambda size: JsonSchema({"anyOf": [{"enum": names(size)}]})),
    ("max_members", 10_000, lambda size: JsonSchema({"properties": dict.fromkeys(names(size))})),
    ("max_members", 10_000, lambda size: Choice(names(size))),
    ("max_grammar_chars", 1 << 20, lambda size: Gbnf("#" * size)),
    ("max_grammar_chars", 1 << 20, lambda size: LarkGrammar("#" * size)),
    ("max_pattern_chars", 1 << 16, lambda size: Regex("a" * size)),
    ("max_pattern_chars", 1 << 16, lambda size: JsonSchema({"items": {"pattern": "a" * size}})),
    (
        "max_pattern_chars",
        1 << 16,
        lambda size: JsonSchema({"patternProperties": {"a" * size: {}}}),
    ),
]


@pytest.mark.parametrize(("name", "limit", "make"), SIZED)
def test_a_constraint_is_measured_wherever_it_is_nested(name, limit, make):
    check_source(make(limit), Limits())
    beyond = make(limit + 1)
    for source in (beyond, Concatenation([Repetition(Named(Alternatives([beyond]), "a"))])):
        with pytest.raises(LimitError, match=name):
            check_source(source, Limits())


def test_a_refusal_points_into_the_schema_and_data_is_not_measured():
    limits = Limits(max_members=1)
    check_source(JsonSchema({"const": {"enum": [1, 2]}}), limits)
    with pytest.raises(LimitError, match="2 values at /\\$defs/a~1b/enum") as caught:
        check_source(JsonSchema({"$defs": {"a/b": {"enum": [1, 2]}}}), limits)
    assert caught.value.pointer == "/$defs/a~1b/enum"


def refusal(client, **fields):
    reply = client.http.post("/v1/chat/completions", json={"messages": HELLO, **fields})
    assert reply.status_code == 400
    return reply.json()["error"]


def connect(client, body, length=None, path="/v1/completions"):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", client.http.base_url.port))
    head = f"Host: x\r\nContent-Type: application/json\r\nContent-Length: {length or len(body)}"
    connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    return connection


def test_a_large_body_is_refused_before_it_is_sent(client):
    with connect(client, "", length=(8 << 20) + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_unstated_length_is_counted(client_with):
    http = client_with(max_body_bytes=100).http

    def post(size):
        chunks = iter([b'{"prompt": "a"}', b" " * (size - 15)])
        return http.post("/v1/completions", content=chunks, headers=JSON)

    assert post(100).status_code == 200
    assert (post(101).status_code, post(101).json()["error"]["code"]) == (413, "body_too_large")


def test_a_body_that_never_arrives_gives_up_its_place(client_with):
    client = client_with(client_timeout=1)
    with connect(client, "{", length=2) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"
    assert client.metric("logitgate_open_answers") == 0


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("NaN", "not finite"),
        ("[1e999]", "not finite"),
        ('{"\\udc00": 1}', "surrogate"),
        ('["' + "a" * 40_000 + '\\ud800"]', "surrogate"),
        ("[" * 401 + "]" * 401, "400 deep"),
        ("[" * 100_000, "400 deep"),
        ("1" * 5000, "digits"),
        ("}", "line 1 column 14"),
    ],
    ids=lambda text: text[:12],
)
def test_unsound_json_is_a_400_on_every_route(client, value, words):
    paths = client.http.get("/openapi.json").json()["paths"]
    for path in (path for path, methods in paths.items() if "post" in methods):
        reply = client.http.post(path, content=f'{{"metadata": {value}}}', headers=JSON)
        assert reply.status_code == 400
        assert words in reply.json()["error"]["message"]


def test_a_full_queue_says_when_to_come_back(client_with, engine):
    client = client_with(max_open_answers=2)
    engine.script, engine.stalls = "one two three", True
    body = json.dumps({"prompt": "a"})
    with connect(client, body), connect(client, body):
        wait_until(lambda: engine.running == 2)
        busy = client.http.post("/v1/completions", json={"prompt": "a"})
        assert (busy.status_code, busy.headers["retry-after"]) == (429, "1")
        assert busy.json()["error"]["code"] == "server_busy"
        assert client.http.get("/health").is_success
    wait_until(lambda: client.metric("logitgate_open_answers") == 0)
    engine.stalls = False
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: client.text(), range(2))) == [engine.script] * 2


def test_each_answer_takes_a_place_in_the_queue(client_with, engine):
    client = client_with(max_open_answers=4)
    engine.script, engine.stalls = "one two three", True
    with connect(client, json.dumps({"prompt": "a", "n": 3})):
        wait_until(lambda: engine.running == 3)
        assert client.http.post("/v1/completions", json={"prompt": ["a", "b"]}).status_code == 429
        assert "max_open_answers" in refusal(client, n=5)["message"]
        assert client.metric("logitgate_open_answers") == 3


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/chat/completions", {"messages": HELLO}),
        ("/v1/completions", {"prompt": "a", "stream": True}),
        ("/v1/responses", {"input": "a"}),
        ("/v1/constraints/check", {}),
    ],
)
def test_a_client_that_leaves_during_a_compile_ends_it(engine, prompter, path, fields, monkeypatch):
    trials = []

    async def compile_for_ever(trial):
        trials.append(never := asyncio.Future())
        await never

    monkeypatch.setattr(engine, "compile", compile_for_ever)
    with serving(Pipeline(Settings(model=MODEL), engine, prompter)) as client:
        with connect(client, json.dumps(fields | {"regex": "a+"}), path=path):
            wait_until(lambda: trials)
        wait_until(lambda: 'status="499"' in client.http.get("/metrics").text)
        assert client.metric("logitgate_open_answers") == 0
        assert client.metric("logitgate_open_compiles") == 0
    assert trials[0].cancelled() and not engine.jobs


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/completions", {"prompt": ["word " * 20] * 100}),
        ("/v1/decisions", {"input": "a", "questions": [IS_IT] * 100}),
    ],
)
def test_a_client_that_leaves_has_no_more_prompts_made(engine, prompter, monkeypatch, path, body):
    made, has_left = [], threading.Event()

    def held(encode, *args):
        made.append(args)
        has_left.wait(60)
        return encode(*args)

    with serving(Pipeline(Settings(model=MODEL), engine, prompter)) as client:
        for name in ("text", "encode"):
            monkeypatch.setattr(prompter, name, partial(held, getattr(prompter, name)))
        with connect(client, json.dumps(body), path=path):
            wait_until(lambda: made)
        wait_until(lambda: client.metric("logitgate_open_answers") == 0)
        has_left.set()
    assert len(made) < 50 and not engine.jobs


def test_n_has_a_limit(client):
    assert len(client.chat(n=128).choices) == 128
    assert refusal(client, n=129)["param"] == "n"


def test_a_prompt_far_beyond_the_context_is_not_tokenised(client):
    def ask(length):
        return refusal(client, messages=[{"role": "user", "content": "a" * (length - len("user"))}])

    counted, uncounted = ask(32 * CONTEXT), ask(32 * CONTEXT + 1)
    assert counted["code"] == uncounted["code"] == "context_length_exceeded"
    assert "tokens" in counted["message"]
    assert "max_prompt_chars" in uncounted["message"]


def described(text):
    """Each way to put a text in the prompt that is no message, after the field that has it."""
    schema = {"type": "object", "properties": {"file": {"description": text}}}
    grammar = {"type": "grammar", "syntax": "lark", "definition": text}
    return [
        ("tools", {"tools": [as_tool("f", description=text)]}),
        ("tools", {"tools": [as_tool("f", schema)]}),
        ("tools", {"tools": [{"type": "custom", "custom": {"name": "f", "format": grammar}}]}),
        ("functions", {"functions": [{"name": "f", "description": text}]}),
        ("json_schema", {"json_schema": schema}),
        ("guided_json", {"guided_json": json.dumps({"properties": {text: {}}})}),
        ("response_format", {"response_format": as_format({}, description=text)}),
        ("chat_template_kwargs", {"chat_template_kwargs": {"documents": [text]}}),
    ]


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, "max_prompt_chars"),
        ({"max_prompt_chars": 10**9, "max_schema_bytes": 9999}, "max_schema_bytes"),
    ],
)
def test_nor_is_a_long_description(client_with, prompter, monkeypatch, settings, limit):
    client = client_with(**settings)
    monkeypatch.setattr(prompter, "render", None)
    for param, fields in described("a" * 32 * CONTEXT):
        for path in ("/v1/chat/completions", "/tokenize"):
            error = client.refusal(path, messages=HELLO, **fields)
            assert (error["param"], limit in error["message"]) == (param, True)


def test_tools_count_together_and_what_is_not_shown_does_not_count(client):
    tools = [as_tool(name, description="a" * CONTEXT) for name in names(32)]
    assert "max_prompt_chars" in refusal(client, tools=tools)["message"]
    schema = {"const": 1, "description": "a" * 32 * CONTEXT}
    unshown = {"tools": tools, "tool_choice": "none", "json_schema": schema, "show_schema": False}
    assert client.text(**unshown) == "1"


def count_values(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count_values, inner))


TRICKY = st.text('"\\[]{},: é∀')
VALUES = st.recursive(st.none() | TRICKY, lambda v: st.lists(v) | st.dictionaries(TRICKY, v))


@given(VALUES, st.sampled_from([None, 1]), st.sampled_from(["utf-8", "utf-16", "utf-32-be"]))
def test_values_are_counted_exactly_without_parsing(value, indent, encoding):
    text = json.dumps([value], indent=indent, ensure_ascii=False).replace("[]", "[ ]")
    count = count_values(json.loads(text))
    assert has_more_values(text.encode(encoding), count - 1)
    assert not has_more_values(text.encode(encoding), count)


def test_too_many_values_are_refused_unparsed(client):
    def post(count, end="]}"):
        body = '{"prompt": "a", "metadata": [0' + ",0" * (count - 4) + end
        return client.http.post("/v1/completions", content=body, headers=JSON)

    assert post(500_000 + CONTEXT).status_code == 200
    reply = post(500_001 + CONTEXT, end="and no JSON")
    assert (reply.status_code, "max_body_values" in reply.text) == (413, True)
    in_a_string = json.dumps({"enum": [0] * 500_000})
    assert "500,000 values" in refusal(client, json_schema=in_a_string)["message"]


@pytest.mark.parametrize(
    ("path", "name"),
    [("/v1/chat/completions", "messages"), ("/v1/responses", "input"), ("/v1/decisions", "input")],
)
def test_a_conversation_has_a_limit(client_with, path, name):
    client, more = client_with(max_messages=2), {"questions": [IS_IT]} if "dec" in path else {}
    assert client.http.post(path, json={name: HELLO * 2, **more}).is_success
    error = client.refusal(path, **{name: HELLO * 3}, **more)
    assert (error["param"], "max_messages" in error["message"]) == (name, True)


def test_a_large_body_is_validated_beside_the_loop(client, monkeypatch):
    health = []

    def probe(*_):
        health.append(client.http.get("/health", timeout=30).status_code)
        raise RequestError("Seen.", param=None)

    monkeypatch.setattr(ChatRequest, "_objection", probe)
    assert refusal(client, unknown="a" * 50_000)["message"] == "Seen."
    assert health == [200]


def test_a_large_body_s_faults_are_named_unless_they_are_countless(client):
    error = refusal(client, messages=[*HELLO, {"role": "nobody"}], user="a" * 50_000)
    assert error["param"] == "messages[1].role"
    assert "60,000 faults" in client.refusal("/detokenize", tokens=[""] * 60_000)["message"]


def test_the_limits_hold_on_every_way_in(engine, prompter):
    settings = Settings(model=MODEL, max_members=2)
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2, 3]}}}
    tool = {"type": "function", "function": {"name": "f", "parameters": schema}}
    with (
        running_workers(
            partial(Vocabulary.from_pretrained, MODEL), settings, 1 << 28, 2
        ) as workers,
        mock.patch.object(engine, "compile", Compiler(workers).compile),
        serving(Pipeline(settings, engine, prompter)) as client,
    ):
        for fields in ({"response_format": as_format(schema)}, {"tools": [tool]}):
            error = refusal(client, **fields)
            assert error["code"] == "limit_exceeded"
            assert "3 values at /properties/a/enum" in error["message"]
        assert client.text(choice=["a", "b"]) in ("a", "b")
        engine.script = '{"enum": {"enum": {"enum": {}}}}'
        deepest = {"response_format": as_format(nested(128)), "show_schema": False}
        assert json.loads(client.text(**deepest))["enum"]["enum"]


def test_a_client_that_stops_reading_is_dropped_and_delays_nobody(client_with, engine):
    client = client_with(client_timeout=1, served_model_name="m" * 50_000)  # for large chunks
    engine.script = "word " * 400
    with connect(client, json.dumps({"prompt": "a", "stream": True})):
        wait_until(lambda: engine.jobs and not engine.running)
        assert client.http.post("/v1/completions", json={"prompt": "a"}).is_success
        wait_until(lambda: client.metric("logitgate_open_answers") == 0)
    assert 'errors_total{code="slow_client"} 1' in client.http.get("/metrics").text


def test_unread_events_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(streams, "MAX_BACKLOG", 50)
    written = []

    async def endless():
        while True:
            written.append(None)
            yield Delta(0, "a")
            await asyncio.sleep(0)

    async def read_at_half_speed():
        async for _ in streams.merge([endless()], Interruption()):
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    with pytest.raises(SlowClientError):
        asyncio.run(read_at_half_speed())
    assert 50 < len(written) < 120


def test_a_stream_can_echo_the_deepest_schema(client):
    text = {"format": {"type": "json_schema", "name": "a", "schema": nested(128)}}
    body = {"input": "a", "text": text, "show_schema": False, "max_output_tokens": 16}
    reply = client.http.post("/v1/responses", json=body | {"stream": True})
    first = next(line for line in reply.text.splitlines() if line.startswith("data: "))
    assert json.loads(first[6:])["response"]["text"]["format"]["schema"] == nested(128)
