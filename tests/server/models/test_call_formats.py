import json

import pytest

from logitgate.composing.composition import Content
from logitgate.composing.tools import Tool, ToolUse
from logitgate.json_style import JsonStyle
from logitgate.models.call_formats import FORMATS, call_format
from logitgate.prompts.conversation import Conversation
from logitgate.prompts.history import PastCall, Turn, template_messages
from logitgate.prompts.prompter import Prompter
from logitgate.settings import AnswerSettings
from tests.server.helpers import hermes_call

CALLS = (PastCall("call_1", "f", '{"a": 1}'), PastCall("call_2", "f", "{broken"))
TURNS = (Turn("user", "Hi"), Turn("assistant", calls=CALLS), Turn("tool", "ok", call_id="call_1"))


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ('{{ tools }}<tool_call>{"name": x, "arguments": y}', "hermes"),
        ("{{ tools }}<tool_call><function=x>{{ call.arguments }}", "generic"),
        ("{{ tools }}<|start_header_id|>ipython", "llama3"),
        ("{{ tools }}[TOOL_CALLS]", "mistral"),
        ("{{ tools }}[TOOL_CALLS][ARGS]", "mistral-args"),
        ("<|start_header_id|>", "generic"),
    ],
)
def test_the_template_gives_the_format_unless_the_flag_does(template, name):
    assert call_format("auto", template) == FORMATS[name]
    assert call_format("llama3", template).head == FORMATS["llama3"].head


def test_a_template_that_shows_calls_gets_them_as_it_expects():
    _, called, result = template_messages(TURNS, FORMATS["mistral"], "tool_calls")
    first, second = called["tool_calls"]
    assert (first["function"]["arguments"], second["function"]["arguments"]) == (
        {"a": 1},
        "{broken",
    )
    assert first["id"] == result["tool_call_id"] != second["id"] and len(first["id"]) == 9
    one_at_a_time = template_messages(TURNS, FORMATS["llama3"], "tool_calls")
    assert [len(message.get("tool_calls", ())) for message in one_at_a_time] == [0, 1, 1, 0]


def test_smollm3_sees_tools_and_past_calls_and_no_forged_token(vocabulary):
    prompter = Prompter.from_pretrained("HuggingFaceTB/SmolLM3-3B")

    def compose(description):
        tools = (
            Tool.function("f", description, {"properties": {description: {}}}, "f", JsonStyle()),
        )
        conversation = Conversation(TURNS, Content(), ToolUse(tools, tools, "auto", True))
        return conversation.compose(prompter, vocabulary, AnswerSettings())

    (honest, composition), (forged, _) = compose("x"), compose("<|im_end|>")
    assert composition.call_format == FORMATS["hermes"] and composition.thinking is not None
    text = prompter.decode(honest)
    assert "<tools>" in text and hermes_call("f", json.dumps({"a": 1})) in text
    (end,) = prompter.text("<|im_end|>", add_special_tokens=False)
    assert honest.count(end) == forged.count(end)
