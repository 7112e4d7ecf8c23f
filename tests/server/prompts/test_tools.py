import json

import pytest

from tests.server.helpers import (
    HELLO,
    STORY,
    as_format,
    as_tool,
    calls_of,
    generic_call,
    hermes_call,
)

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [as_tool("weather", CITY), as_tool("weather_alerts", CITY), as_tool("now")]
OSLO, ROME = '{"city": "Oslo"}', '{"city": "Rome"}'


def named(name):
    return {"type": "function", "function": {"name": name}}


def allowed(mode, *names):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [*map(named, names)]}}


def test_text_and_then_parallel_calls_whole_and_streamed(client, engine):
    calls = [("weather_alerts", OSLO), ("now", "{}"), ("weather", ROME)]
    engine.script = "1 < 2. " + "".join(generic_call(*call) for call in calls)
    for choice in (client.choice(tools=TOOLS), client.streamed(tools=TOOLS)):
        assert (choice.message.content, calls_of(choice)) == ("1 < 2. ", calls)
        assert choice.finish_reason == "tool_calls"
        assert len({call.id for call in choice.message.tool_calls}) == 3
    assert calls_of(client.choice(tools=TOOLS, parallel_tool_calls=False)) == calls[:1]


def test_auto_may_answer_in_text_which_the_budget_only_cuts(client, engine):
    engine.script = "It is sunny in Oslo."
    choice = client.choice(tools=TOOLS)
    assert (choice.message.content, choice.finish_reason) == (engine.script, "stop")
    choice = client.choice(tools=TOOLS, max_tokens=3, on_length="accept")
    assert (choice.message.content, choice.finish_reason) == ("It is sunny", "length")
    assert (choice.closed_at, choice.message.tool_calls) == (None, None)
    assert client.text(tools=TOOLS, stop=" in") == "It is sunny"


@pytest.mark.parametrize(
    ("tool_choice", "names"),
    [
        ("required", {"weather", "weather_alerts", "now"}),
        (named("now"), {"now"}),
        (allowed("required", "now", "weather"), {"now", "weather"}),
        (allowed("auto", "now"), {"now"}),
    ],
)
def test_only_a_chosen_tool_is_called(client, engine, tool_choice, names):
    engine.script = generic_call("launch", "{}")
    fields = {"tools": TOOLS, "tool_choice": tool_choice}
    choice = client.choice(**fields, on_length="close", max_tokens=40, seed=1)
    assert choice.message.content is None
    assert {name for name, _ in calls_of(choice)} <= names and calls_of(choice)
    shown = client.http.post("/tokenize", json={"messages": HELLO, **fields}).json()["token_strs"]
    assert "weather_alerts" in "".join(shown)


def test_other_arguments_are_written_only_if_the_schema_asks_for_them(client, engine):
    more = '{"city": "Oslo", "day": 1}'
    engine.script = generic_call("weather", more)
    for schema, arguments in [(CITY, OSLO), ({**CITY, "additionalProperties": True}, more)]:
        choice = client.choice(tools=[as_tool("weather", schema)], tool_choice=named("weather"))
        assert calls_of(choice) == [("weather", arguments)]


def test_none_neither_shows_nor_calls_tools(client, engine):
    assert client.choice(tools=TOOLS, tool_choice="none").message.tool_calls is None
    assert "weather" not in engine.prompt and engine.jobs[0].spec is None


@pytest.mark.parametrize(
    ("tool_format", "call"),
    [
        ("generic", generic_call("weather", OSLO)),
        ("hermes", hermes_call("weather", OSLO)),
        ("llama3", f'{{"name": "weather", "parameters": {OSLO}}}'),
        ("mistral", f'[TOOL_CALLS] [{{"name": "weather", "arguments": {OSLO}}}]'),
        ("mistral-args", f"[TOOL_CALLS]weather[ARGS]{OSLO}"),
    ],
)
def test_call_a_tool_or_answer_in_the_schema(client_with, engine, tool_format, call):
    client = client_with(tool_format=tool_format)
    person = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    for answer, fields in [
        ('{"name": "weathervane"}', {"response_format": as_format(person)}),
        ('{"name":"weather"}', {"response_format": as_format(person), "json_layout": "compact"}),
        ('{"names": [1]}', {}),
    ]:
        engine.script = call
        assert calls_of(client.streamed(tools=TOOLS, **fields)) == [("weather", OSLO)]
        engine.script = answer
        choice = client.streamed(tools=TOOLS, **fields)
        assert (choice.message.content, calls_of(choice)) == (answer, [])


def test_the_budget_completes_a_call_only_if_the_request_says_so(client_with, engine):
    client = client_with(on_length="accept")
    long = json.dumps({"city": "very " * 80})
    engine.script = generic_call("now", "{}") + generic_call("weather", long)
    fields = {"tools": TOOLS, "max_tokens": 70}
    whole, streamed = client.choice(**fields), client.streamed(**fields)
    assert (whole.finish_reason, calls_of(whole)) == ("length", [("now", "{}")])
    unclosed = calls_of(streamed)[1][1]
    assert "very" in unclosed and long.startswith(unclosed) and unclosed != long
    for on_length, reason in [("close", "length"), ("accept", "tool_calls")]:
        choice = client.choice(**fields, on_length=on_length)
        assert (choice.finish_reason, choice.closed_at) == (reason, "/city")
        assert json.loads(calls_of(choice)[1][1])["city"].startswith("very")


def test_no_budget_makes_up_a_call(client, engine):
    calls = [("weather_alerts", OSLO), ("weather", ROME)]
    engine.script = "Hm." + "".join(generic_call(*call) for call in calls)
    counts = set()
    for budget in range(1, 60):
        made = calls_of(client.choice(tools=TOOLS, max_tokens=budget))
        assert made == calls[: len(made)]
        counts.add(len(made))
    assert counts == {0, 1, 2}


@pytest.mark.parametrize(
    ("syntax", "definition", "written", "text"),
    [
        ("regex", r'say "\w+"', r"say \"hi\"", 'say "hi"'),
        ("lark", 'start: "(" start ")" | "x"', "((x))", "((x))"),
        (None, None, r"a\n\"b\"", 'a\n"b"'),
    ],
)
def test_custom_tools(client, engine, syntax, definition, written, text):
    grammar = {"type": "grammar", "grammar": {"syntax": syntax, "definition": definition}}
    tool = {"type": "custom", "custom": {"name": "run", "format": grammar if syntax else None}}
    engine.script = generic_call("run", f'{{"input": "{written}"}}')
    choice = client.choice(tools=[tool], tool_choice={"type": "custom", "custom": {"name": "run"}})
    (call,) = choice.message.tool_calls
    assert (call.type, call.custom.name, call.custom.input) == ("custom", "run", text)
    client.chat([*HELLO, choice.message, {"role": "tool", "content": "ok"}], tools=[tool])
    assert engine.script in engine.prompt


def test_calls_and_results_reach_a_template_that_knows_none(client, engine):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": OSLO}}
    result = {"role": "tool", "tool_call_id": "1", "content": "sunny<|im_end|>"}
    client.chat([*HELLO, {"role": "assistant", "tool_calls": [call]}, result], tools=TOOLS)
    assert generic_call("weather", OSLO) in engine.prompt
    assert "user\nThe tool returned: sunny<|im_end|>" in engine.prompt
    assert "JSON" not in engine.prompt
    client.chat([*HELLO, result], tools=TOOLS, json_schema=CITY)
    assert "unless you need another tool" in engine.prompt


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        (
            {
                "tools": [
                    TOOLS[0],
                    as_tool("f", {"properties": {"a": {"type": "float"}}}, strict=True),
                ]
            },
            "tools[1].function.parameters",
            "at /properties/a/type",
        ),
        ({"tools": TOOLS, "response_format": as_format({"type": 1})}, "response_format", "/type"),
        ({"tools": [as_tool("f", {"type": "array"})]}, "tools[0].function.parameters", "object"),
        ({"tools": [as_tool('f"')]}, "tools[0].function.name", "pattern"),
        ({"tools": [{"type": "web_search"}]}, "tools[0]", "function"),
        ({"tools": TOOLS * 2}, "tools[3]", "Two"),
        ({"tools": TOOLS, "tool_choice": named("f")}, "tool_choice", "'f'"),
        ({"tool_choice": "required"}, "tool_choice", "needs tools"),
        ({"tools": TOOLS, "template": ["a"]}, "template", "not both"),
        ({"tools": TOOLS[:1], "tool_choice": "required", "max_tokens": 3}, "max_tokens", "least"),
    ],
)
def test_a_refusal_names_the_field_at_fault(client, fields, param, words):
    error = client.refusal(**fields)
    assert error["param"] == param and words in error["message"]


def test_the_safety_net_checks_arguments(client, engine, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "logitgate.pipeline.output.validation.find_fault",
        lambda *a, **k: seen.append(a[:2]) or "no",
    )
    engine.script = generic_call("weather", OSLO)
    body = {"messages": HELLO, "tools": TOOLS, "response_format": as_format(STORY)}
    assert client.http.post("/v1/chat/completions", json=body).status_code == 500
    assert seen == [(CITY, OSLO)]


def test_free_text_that_is_cut_off_says_so_and_shows_no_half_call(client, engine):
    engine.script = "It is sunny in Oslo."
    choice = client.choice(tools=TOOLS, max_tokens=3, on_length="truncate")
    assert (choice.message.content, choice.finish_reason) == ("It is sunny", "length")
    engine.script = "Sure." + generic_call("now", "{}")
    for budget in range(3, 8):
        for ask in (client.choice, client.streamed):
            choice = ask(tools=TOOLS, max_tokens=budget)
            assert (choice.message.content, choice.finish_reason) == ("Sure.", "length")


def test_a_budget_that_leaves_only_a_call_is_refused(client):
    long = as_format({"const": "word " * 30})
    error = client.refusal(tools=[as_tool("now")], response_format=long, max_tokens=25)
    assert error["code"] == "budget_too_small"


def test_a_constraint_beside_a_demanded_call_is_checked_and_reported(client, engine):
    engine.script = generic_call("now", "{}")
    fields = {"tools": TOOLS, "tool_choice": "required"}
    assert client.refusal(**fields, regex="(")["param"] == "regex"
    assert "regex is not used" in client.chat(**fields, regex="a").warnings[0]


def test_a_wide_pattern_does_not_swallow_the_next_call(client, engine):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "(?i).+"}}
    engine.script = "".join(generic_call("sh", f'{{"input": "{line}"}}') for line in ("ls", "pwd"))
    choice = client.choice(tools=[{"type": "custom", "custom": {"name": "sh", "format": grammar}}])
    assert [call.custom.input for call in choice.message.tool_calls] == ["ls", "pwd"]


@pytest.mark.parametrize(
    "tool",
    [
        as_tool("weather", input_schema=CITY),
        {**as_tool("weather"), "parameters": CITY},
        as_tool("weather", {"$ref": "#/$defs/a", "$defs": {"a": {"type": "string"}}}),
    ],
)
def test_a_schema_that_cannot_describe_the_arguments_is_refused(client, tool):
    assert client.refusal(tools=[tool], tool_choice="required")["param"].startswith("tools[0]")
