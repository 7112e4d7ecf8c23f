import json

import pytest

from logitgate.core.generation import JsonStyle
from logitgate.errors import RequestError
from logitgate.prompts.composition import Content
from logitgate.prompts.conversation import Conversation
from logitgate.prompts.probing.chat_style import chat_style
from logitgate.prompts.prompter import Prompter
from logitgate.prompts.tools import Tool, ToolUse
from logitgate.prompts.turns import PastCall, Turn
from logitgate.settings import AnswerSettings
from tests.server.helpers import hermes_call
from tests.server.prompts.families.templates import FAMILIES, JSON, template
from tests.server.scripted import MODEL

HERMES_CALL = f'<tool_call>\n{{"name": "{{{{ f.name }}}}", "arguments": {JSON}}}\n</tool_call>'


@pytest.fixture(scope="module")
def style_of(prompter):
    def style_of(chat_template, **settings):
        with_template = Prompter(prompter._templates, chat_template)
        return chat_style(with_template, AnswerSettings(**settings), with_tools=True)

    return style_of


@pytest.mark.parametrize(
    "chat_template",
    [
        template(f"<function={{{{ f.name }}}}>{JSON}</function>"),
        template(HERMES_CALL, opening="<calls>"),
        template(HERMES_CALL, closing="</calls>"),
        template(HERMES_CALL, separator=", "),
        template(HERMES_CALL.replace("tojson", "string")),
        FAMILIES["glm"].template.replace("if v is string", "if v is none"),
        "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% endfor %}",
    ],
)
def test_a_call_that_is_not_read_back_gets_the_generic_format_and_a_warning(
    style_of, chat_template
):
    assert style_of(template(HERMES_CALL)).calls.name == "hermes"
    style = style_of(chat_template)
    assert (style.calls.name, style.round_trips) == ("generic", False)
    assert "never trained on it" in style.warnings[0]


@pytest.mark.parametrize("name", ["deepseek-v3.1", "kimi", "glm-4.7", "gemma4", "deepseek-v4"])
def test_indentation_that_a_template_leaks_after_its_calls_is_allowed(style_of, name):
    loop = "{% if not loop.first %}"
    leaky = FAMILIES[name].template.replace(loop, loop + "{{ '    ' }}")
    leaky = leaky.replace("{%- endfor %}<", "{%- endfor %}{{ '  ' }}<", 1)
    style = style_of(leaky)
    assert (style.calls.name, style.round_trips) == (name, True)
    assert "    " in style.calls.separators


def test_a_format_that_is_named_is_kept_and_judged(style_of):
    style = style_of(FAMILIES["glm"].template, tool_format="hermes")
    assert (style.calls.name, style.round_trips) == ("hermes", False)
    assert "--tool-format hermes" in style.warnings[0]


def test_thinking_that_is_not_read_back_gets_a_warning(style_of):
    style = style_of(template(HERMES_CALL, thought="<ponder>…</ponder>"))
    assert (style.calls.name, style.reasoning_format) == ("hermes", "none")
    assert "marks thinking" in style.warnings[0]


@pytest.mark.parametrize(
    ("chat_template", "fault"),
    [("{{ messages[0].text }}", "drops the user's text"), ("{% if %}", "refused the messages")],
)
def test_a_template_that_cannot_show_a_question_is_found_out(style_of, chat_template, fault):
    assert fault in style_of(chat_template).fault
    assert style_of("{{ messages[0].content }}").fault is None


def test_no_question_is_answered_unread(style_of, prompter, vocabulary):
    conversation = Conversation((Turn("user", "Hi"),), Content())
    with pytest.raises(RequestError, match="drops the user's text"):
        conversation.compose(prompter, vocabulary, style_of("{{ messages[0].text }}"))


def test_a_template_without_tools_has_the_generic_format(prompter):
    style = chat_style(prompter, AnswerSettings(), with_tools=True)
    assert (style.calls.name, style.reasoning_format) == ("generic", "none") and style.round_trips


def test_smollm3_describes_its_calls_and_cannot_write_them(vocabulary):
    prompter = Prompter.from_pretrained(MODEL.replace("2-135M-Instruct", "3-3B"))
    style = chat_style(prompter, AnswerSettings(), with_tools=True)
    tools = (Tool.function("f", "x", {}, "f", JsonStyle()),)
    turns = (Turn("user", "Hi"), Turn("assistant", calls=(PastCall("c", "f", '{"a":1}'),)))
    conversation = Conversation(turns, Content(), ToolUse(tools, tools, "auto", True))
    prompt, composition, _ = conversation.compose(prompter, vocabulary, style)
    assert (style.calls.name, style.round_trips) == ("hermes", True) and composition.thinking
    text = prompter.decode(prompt)
    assert "<tools>" in text and hermes_call("f", json.dumps({"a": 1})) in text
