"""Finds what a chat template can do, from what it leaves out of sample turns, or refuses.

Each turn holds a word that no template would write.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from logitgate.core.generation import JsonStyle
from logitgate.errors import RequestError
from logitgate.prompts.conversation import thinking_switches
from logitgate.prompts.families.registry import CALL_FORMATS, THOUGHT_FORMATS
from logitgate.prompts.messages import as_listed, as_message, with_text_placed
from logitgate.prompts.prompter import Prompter
from logitgate.prompts.style import TemplateCaps
from logitgate.prompts.tools import Tool, ToolUse
from logitgate.prompts.turns import PastCall, Turn

QUESTION = Turn("user", "Zqquestion?")
FOLLOW_UP = Turn("user", "Zqfurther?")
ANSWER = Turn("assistant", "Zqanswer.")
RULES = Turn("system", "Zqrules.")
LATER_RULES = Turn("system", "Zqlater.")
THOUGHT = "Zqthought."
TOOL_NAME = "zqlookup"

_ARGUMENTS = {
    "city": 'Basel, "the" <old> town\nand \\ more',
    "days": 3,
    "exact": True,
    "limit": None,
    "near": [{"code": "007", "km": 1.5, "open": False}],
    "zip": "12345",
}
_TYPES = ("string", "integer", "boolean", ["integer", "null"], "array", "string")
_PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": kind} for name, kind in zip(_ARGUMENTS, _TYPES, strict=True)},
    "required": ["city"],
}
_TOOLS = (Tool.function(TOOL_NAME, "Looks a place up.", _PARAMETERS, "tools", JsonStyle()),)
TOOL_USE = ToolUse(_TOOLS, _TOOLS, "auto", parallel=True)
# Some templates fail on a schema's rarer forms, which says nothing of how they write a call.
_PLAINEST = _PARAMETERS | {"properties": {"city": {"type": "string", "description": "The city."}}}
SHOWN_TOOLS = (_TOOLS[0].shown() | {"parameters": _PLAINEST},)
NESTED_SIGN = "zqnested"
_REFERRING = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/City", "description": "The city."}},
    "$defs": {"City": {"type": "object", "properties": {NESTED_SIGN: {"type": "string"}}}},
}
NESTED_TOOLS = (_TOOLS[0].shown() | {"parameters": _REFERRING},)

_CALLS = (
    PastCall("zqcall001", TOOL_NAME, json.dumps(_ARGUMENTS)),
    PastCall("zqcall002", TOOL_NAME, '{"city": "Zqcity"}'),
)
CALL = Turn("assistant", calls=_CALLS[:1])
TWO_CALLS = Turn("assistant", calls=_CALLS)
CALL_SIGN = "12345"
BROKEN_CALL = Turn("assistant", calls=(PastCall("zqcall001", TOOL_NAME, '{"zip": "12345'),))
PREAMBLE = "Zqpreamble."
RESULT = Turn("tool", "Zqresult.", call_id=_CALLS[0].id)
_TAUGHT = {
    *(trigger for format_ in CALL_FORMATS.values() for trigger in format_.triggers),
    *(format_.tag for format_ in THOUGHT_FORMATS),
}
_PRINTED_PART = re.compile(r"""["']thinking["']""")
"""A template that knows no parts prints their list as it is."""


@dataclass(frozen=True)
class Probe:
    prompter: Prompter
    template: str
    caps: TemplateCaps
    tools: Sequence[dict[str, Any]] = SHOWN_TOOLS

    def assuming(self, **caps: Any) -> "Probe":
        return replace(self, caps=replace(self.caps, **caps))

    def render(self, turns: Sequence[Turn], tools: bool = True, think: bool | None = None) -> str:
        """Raises RequestError. The model's turn is opened unless the last one is the model's."""
        rendered = self.prompter.render(
            self.template,
            [as_message(turn, self.caps) for turn in turns],
            as_listed(self.tools if tools and self.caps.shows_tools else (), self.caps),
            None if think is None else thinking_switches(think),
            opens_turn=turns[-1].role != "assistant",
        )
        return self.prompter.plain(rendered)

    def text(self, turns: Sequence[Turn], tools: bool = True, think: bool | None = None) -> str:
        """Empty if the template refuses."""
        try:
            return self.render(turns, tools, think)
        except RequestError:
            return ""

    def keeps(self, *turns: Turn) -> bool:
        text = self.text(turns)
        return all(t.content in text and (not t.calls or CALL_SIGN in text) for t in turns)


def probe_template(prompter: Prompter, template: str) -> Probe:
    probe = _first(
        Probe(prompter, template, TemplateCaps()), "needs_tool_list", [False, True], QUESTION
    )
    probe = _first(probe, "lists_content", [False, True], QUESTION, ANSWER, FOLLOW_UP)
    with_tools = probe.assuming(shows_tools=True)
    probe = with_tools if TOOL_NAME in with_tools.text([QUESTION]) else probe
    probe = _first(probe, "takes_calls", ["object", "text"], QUESTION, CALL)
    call = CALL if probe.caps.takes_calls else ANSWER
    probe = _with_caps_of_calls(probe.assuming(takes_thought=_place_of_thoughts(probe, call)))
    takes_results = probe.keeps(QUESTION, call, RESULT)
    # Mistral Nemo's shows the system message only if the user's turn is the last.
    takes_system = probe.keeps(RULES, QUESTION, *[call, RESULT] * takes_results)
    later = (RULES, QUESTION, ANSWER, LATER_RULES, FOLLOW_UP)
    # DeepSeek's moves it to the top, so that all which follows misses the prefix cache.
    after_answer = probe.text(later).partition(ANSWER.content)[2]
    takes_later = probe.keeps(*later) and LATER_RULES.content in after_answer
    return probe.assuming(
        takes_system=takes_system,
        takes_later_system=takes_system and takes_later,
        takes_repeated_roles=probe.keeps(QUESTION, FOLLOW_UP),
        takes_greeting=probe.keeps(ANSWER, QUESTION),
        teaches_by_default=_teaches_by_default(probe),
        takes_results=takes_results,
        takes_user_after_result=probe.keeps(QUESTION, call, RESULT, FOLLOW_UP),
    )


def _with_caps_of_calls(probe: Probe) -> Probe:
    nested = replace(probe, tools=NESTED_TOOLS).text([QUESTION])
    probe = probe.assuming(shows_schemas_whole=NESTED_SIGN in nested)
    if not probe.caps.takes_calls:
        return probe.assuming(shows_call_ids=False)
    called, with_null = probe.text([QUESTION, CALL]), probe.assuming(wants_null_beside_calls=True)
    if with_null.keeps(QUESTION, CALL) and len(with_null.text([QUESTION, CALL])) < len(called):
        probe = with_null
    return probe.assuming(
        takes_broken_arguments=probe.keeps(QUESTION, BROKEN_CALL),
        shows_call_ids=CALL.calls[0].id in called,
        text_before_calls=_place_of_text_before_calls(probe),
    )


def _place_of_text_before_calls(probe: Probe) -> str:
    for place in ("beside", "as_thought", "own_turn"):
        caps = replace(probe.caps, text_before_calls=place)
        turns = [QUESTION, *with_text_placed(replace(CALL, content=PREAMBLE), caps)]
        before_call = probe.text(turns).partition(CALL_SIGN)[0]
        goes_on = place != "own_turn" or probe.keeps(*turns, RESULT, ANSWER, FOLLOW_UP)
        if PREAMBLE in before_call and goes_on:
            return place
    return "nowhere"


def _first(probe: Probe, habit: str, values: Iterable[Any], *turns: Turn) -> Probe:
    guesses = (probe.assuming(**{habit: value}) for value in values)
    return next((guess for guess in guesses if guess.keeps(*turns)), probe)


def _teaches_by_default(probe: Probe) -> bool:
    def lessons(*turns: Turn) -> set[str]:
        texts = probe.text(turns, think=True) + probe.text(turns, tools=False, think=True)
        return {lesson for lesson in _TAUGHT if lesson in texts}

    return probe.keeps(RULES, QUESTION) and bool(lessons(QUESTION) - lessons(RULES, QUESTION))


def _place_of_thoughts(probe: Probe, call: Turn) -> str:
    for place in ("reasoning_content", "thinking", "part"):
        for turn in (ANSWER, call):
            turns = [QUESTION, replace(turn, reasoning=THOUGHT)]
            text = probe.assuming(takes_thought=place).text(turns, think=True)
            if THOUGHT in text and not _PRINTED_PART.search(text):
                return place
    return probe.caps.takes_thought
