"""Metrics for each schema name, and the others that follow an answer's course."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from logitgate.pipeline import accounting
from tests.server.helpers import STORY, as_format


def by_schema(client, name):
    families = text_string_to_metric_families(client.http.get("/metrics").text)
    samples = (s for f in families for s in f.samples if s.name == f"logitgate_schema_{name}_total")
    return {sample.labels["schema"]: sample.value for sample in samples}


def ask(client, name, schema=STORY, **fields):
    return client.chat(response_format=as_format(schema, name=name), **fields)


def test_closes_and_empty_values_are_counted_by_name(client, engine):
    engine.script = '{"title": "A long way down to the sea", "pages": 0}'
    ask(client, "story")
    ask(client, "story", max_tokens=14)
    engine.script = '{"a": null, "b": [" ", [], {}, false, 0, "x"]}'
    ask(client, "loose", {"type": "object"})
    assert by_schema(client, "answers") == {"story": 2, "loose": 1}
    assert by_schema(client, "closes") == {"story": 1, "loose": 0}
    assert by_schema(client, "values") == {"story": 4, "loose": 7}
    assert by_schema(client, "empty_values") == {"story": 0, "loose": 4}


def test_vetoes_and_steps_are_counted_by_name_and_in_all(client, engine):
    engine.script = '["same", "same", "other"]'
    ask(
        client,
        "set",
        {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        seed=1,
        max_tokens=20,
    )
    steps, vetoes = by_schema(client, "steps")["set"], by_schema(client, "vetoes")["set"]
    assert steps > vetoes > 0
    assert client.metric("logitgate_steps_total") == steps
    assert client.metric("logitgate_vetoes_total") == vetoes
    assert client.metric("logitgate_step_seconds_sum") > 0
    assert client.metric("logitgate_first_token_seconds_count") == 1


def test_a_roll_out_is_one_change(client):
    old, new = {"enum": [1, 2]}, {"enum": [1, 3]}
    for schema in (old, old, new, old, new):
        ask(client, "level", schema)
    ask(client, "level", old, json_layout="compact")
    ask(client, "other", new)
    assert by_schema(client, "changes") == {"level": 1, "other": 0}


def test_a_called_tool_goes_by_its_name(client):
    schema = {"properties": {"note": {"type": "null"}}, "required": ["note"]}
    closed = {"type": "object", "additionalProperties": False, **schema}
    tools = [{"type": "function", "function": {"name": n, "parameters": closed}} for n in "fg"]
    client.chat(
        tools=tools,
        tool_choice={"type": "function", "function": {"name": "g"}},
        parallel_tool_calls=False,
    )
    assert by_schema(client, "empty_values") == {"tool:g": 1}


@pytest.mark.parametrize(("idle_seconds", "second"), [(3600, accounting.OTHER), (0, "b")])
def test_names_are_bounded_and_an_idle_one_makes_room(
    client_with, monkeypatch, idle_seconds, second
):
    monkeypatch.setattr(accounting, "_IDLE_SECONDS", idle_seconds)
    client = client_with(max_schema_names=1)
    for name in "ab":
        ask(client, name, {"const": 1})
    assert by_schema(client, "answers") == {second: 1, **({"a": 1} if idle_seconds else {})}


def test_a_name_stays_text(client):
    ask(client, '"} 9\\\n# ' + "x" * 100, {"const": 1})
    assert by_schema(client, "answers") == {'"} 9\\\ufffd# ' + "x" * 56: 1}
