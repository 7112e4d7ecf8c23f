"""API keys, CORS, request ids and the log."""

import json
import logging
from functools import partial

import openai
import pytest

from logitgate.core import logs
from logitgate.errors import StartupError
from logitgate.settings import load_settings, unknown_variables
from tests.server.helpers import HELLO, wait_until

PROMPT = {"prompt": "a confidential prompt"}
PAGE = "https://app.example"


def bearer(key):
    return {"authorization": f"Bearer {key}".encode()}


@pytest.fixture
def log():
    """The log's lines as they are written, parsed."""
    lines = []

    class Collector(logging.Handler):
        def emit(self, record):
            lines.append(json.loads(logs.JsonFormatter().format(record)))

    ours, handler = logging.getLogger("logitgate"), Collector()
    ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    yield lines
    ours.removeHandler(handler)
    ours.setLevel(logging.NOTSET)


def test_a_request_needs_one_of_the_keys(client_with, engine):
    client = client_with(api_keys="first, sécond")
    with pytest.raises(openai.AuthenticationError) as caught:
        client.chat()
    assert caught.value.code == "invalid_api_key"
    wrong = [{}, bearer("firs"), bearer("first,"), {"authorization": "Basic first"}]
    for headers in [*wrong, {"authorization": "Bearer"}]:
        reply = client.http.post("/v1/completions", json=PROMPT, headers=headers)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert engine.jobs == []
    for key in ("first", "sécond"):
        assert client.http.post("/v1/completions", json=PROMPT, headers=bearer(key)).is_success


def test_every_route_but_health_and_the_pages_needs_a_key(client_with):
    http = client_with(api_keys="k").http
    paths = http.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path, methods in paths.items() for method in methods]
    open_to_all = {path for method, path in calls if http.request(method, path).status_code != 401}
    assert open_to_all - {"/"} == {"/health"}
    assert http.get("/docs").is_success
    assert http.get("/playground/%2e%2e/metrics").status_code == 404


DECISION = {"input": "a", "questions": [{"type": "predicate", "instructions": "Is it?"}]}


def salts(http, engine, path, body, key, **fields):
    """Of all the jobs of one request."""
    engine.jobs.clear()
    assert http.post(path, json=body | fields, headers=bearer(key)).is_success
    return {job.scheduling.cache_salt for job in engine.jobs}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": HELLO, "regex": "[a-z]+", "n": 2}),
        ("/v1/completions", {"prompt": ["a b", "c d"], "echo": True, "logprobs": 1}),
        ("/v1/responses", {"input": "a"}),
        ("/v1/decisions", DECISION),
    ],
)
def test_keys_share_no_prefix_cache_whatever_salt_they_send(client_with, engine, path, body):
    ask = partial(salts, client_with(api_keys="one,two").http, engine, path, body)
    [mine], [theirs] = ask("one"), ask("two")
    assert ask("one") == {mine}
    salted = [ask(key, cache_salt=salt) for key in ("one", "two") for salt in ("s", mine)]
    assert len({mine, theirs}.union(*salted)) == 6


def test_keys_share_no_prior_of_a_decision(client_with):
    http = client_with(api_keys="one,two").http
    keys = ("one", "one", "two")
    replies = [http.post("/v1/decisions", json=DECISION, headers=bearer(key)) for key in keys]
    first, again, other = (reply.json()["usage"]["output_tokens"] for reply in replies)
    assert again < first == other


def test_the_operator_can_let_keys_share_the_prefix_cache(client_with, engine):
    http = client_with(api_keys="one,two", share_prefix_cache=True).http
    ask = partial(salts, http, engine, "/v1/completions", PROMPT)
    assert ask("one") == ask("two") != ask("two", cache_salt="s")


def test_metrics_can_be_public(client_with):
    http = client_with(api_keys="k", public_metrics=True).http
    assert (http.get("/metrics").status_code, http.get("/v1/models").status_code) == (200, 401)


def test_keys_come_from_variables_and_files(tmp_path, monkeypatch):
    (tmp_path / "keys").write_bytes("\ufeff# for the shop\r\nthree\r\n\r\n".encode())
    monkeypatch.setenv("LOGITGATE_API_KEYS", "one,two")
    settings = load_settings("cpu", flags={"api_key_file": tmp_path / "keys"})
    assert list(settings.read_api_keys()) == ["one", "two", "three"]
    assert "two" not in repr(settings.api_keys)


@pytest.mark.parametrize(("text", "words"), [("\n", "no key"), (None, "cannot read")])
def test_a_useless_key_file_does_not_leave_the_server_open(tmp_path, text, words):
    if text:
        (tmp_path / "keys").write_text(text)
    with pytest.raises(StartupError, match=words):
        load_settings("cpu", flags={"api_key_file": tmp_path / "keys"}).read_api_keys()


def test_a_misspelt_variable_is_noticed(monkeypatch):
    monkeypatch.setenv("LOGITGATE_PROT", "1")
    monkeypatch.setenv("LOGITGATE_PORT", "1")
    assert {"LOGITGATE_PROT", "LOGITGATE_PORT"} & {*unknown_variables()} == {"LOGITGATE_PROT"}
    monkeypatch.setenv("LOGITGATE_API_KEY", "one")
    with pytest.raises(StartupError, match="LOGITGATE_API_KEYS"):
        unknown_variables()


def test_only_listed_origins_may_call(client_with):
    http = client_with(cors_origins=f"{PAGE}/", api_keys="k").http
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "x-sdk"}
    assert http.options("/v1/completions", headers={"origin": PAGE, **asking}).is_success
    assert http.options("/v1/completions", headers={"origin": "null", **asking}).is_client_error
    refusal = http.post("/v1/completions", headers={"origin": PAGE})
    assert (refusal.status_code, refusal.headers["access-control-allow-origin"]) == (401, PAGE)


def test_no_origin_may_call_by_default(client):
    reply = client.http.get("/v1/models", headers={"origin": PAGE})
    assert "access-control-allow-origin" not in reply.headers


def test_a_safe_request_id_is_kept_and_any_other_replaced(client):
    def echoed(given):
        return client.http.get("/nowhere", headers={"x-request-id": given}).headers["x-request-id"]

    assert echoed("trace-7:a") == "trace-7:a"
    made = {echoed(given) for given in ("", "a status=200", "a" * 129)}
    assert [each[:4] for each in made] == ["req_"] * 3


def test_the_log_names_requests_and_quotes_nothing(client_with, engine, log):
    http = client_with(api_keys="confidential-key").http
    http.headers.update(bearer("confidential-key"))
    engine.script, engine.failure = "a confidential answer", KeyError(PROMPT["prompt"])
    failed = http.post("/v1/completions?q=confidential", json=PROMPT)
    http.get("/health")
    http.get("/v1/models/confidential")
    http.get("/confidential", headers=bearer("confidential-guess"))
    wait_until(lambda: len(log) == 4)
    fault, *requests = log
    assert fault["request_id"] == requests[0]["request_id"] == failed.headers["x-request-id"]
    assert "KeyError" in fault["message"]
    assert [(line["route"], line["status"], line["error"]) for line in requests] == [
        ("/v1/completions", 500, "internal_error"),
        ("/v1/models/{name:path}", 404, "model_not_found"),
        ("other", 401, "invalid_api_key"),
    ]
    assert "confidential" not in json.dumps(log) + http.get("/metrics").text


def test_usage_is_counted_under_each_keys_name(client_with, engine, tmp_path, log):
    (tmp_path / "keys").write_bytes(
        b"\xef\xbb\xbfteam-a: sec:ret1\r\nteam-a:  secret2\r\nsec:ret3\r\n"
    )
    client, engine.script = client_with(api_key_file=tmp_path / "keys", public_metrics=True), "a b"
    for key in ("sec:ret1", "secret2", "sec:ret3"):
        body = PROMPT | {"token_healing": False}
        assert client.http.post("/v1/completions", json=body, headers=bearer(key)).is_success
    wait_until(lambda: len(log) == 3)
    metrics = client.http.get("/metrics").text
    assert 'logitgate_key_requests_total{key="team-a"} 2.0' in metrics
    assert 'logitgate_key_tokens_total{key="key-3",kind="completion"} 2.0' in metrics
    assert [line["key"] for line in log] == ["team-a", "team-a", "key-3"]
    assert "ret1" not in metrics + str(log)


def test_a_stream_that_is_left_is_counted_too(client_with, engine, log):
    client, engine.script, engine.stalls = client_with(api_keys="k"), "a b", True
    body = PROMPT | {"stream": True, "token_healing": False}
    with client.http.stream("POST", "/v1/completions", json=body, headers=bearer("k")) as reply:
        next(reply.iter_lines())
    wait_until(lambda: log)
    assert log[0]["completion_tokens"] == 1
