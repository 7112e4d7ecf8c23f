"""Finds a chat template's habits, by looking for what it leaves out or refuses."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from logitgate.errors import RequestError
from logitgate.inspecting import samples
from logitgate.inspecting.samples import ANSWER, CALL, FOLLOW_UP, QUESTION, RESULT, RULES
from logitgate.models.families import CALL_FORMATS, THOUGHT_FORMATS
from logitgate.prompts.conversation import thinking_switches
from logitgate.prompts.history import with_text_placed
from logitgate.prompts.messages import as_message
from logitgate.prompts.prompter import Prompter
from logitgate.prompts.style import Habits
from logitgate.prompts.tools import as_listed
from logitgate.prompts.turns import Turn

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
    habits: Habits
    tools: Sequence[dict[str, Any]] = samples.SHOWN_TOOLS

    def assuming(self, **habits: Any) -> "Probe":
        return replace(self, habits=replace(self.habits, **habits))

    def render(self, turns: Sequence[Turn], tools: bool = True, think: bool | None = None) -> str:
        """Raises RequestError. The model's turn is opened unless the last one is the model's."""
        rendered = self.prompter.render(
            self.template,
            [as_message(turn, self.habits) for turn in turns],
            as_listed(self.tools if tools and self.habits.shows_tools else (), self.habits),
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
        return all(t.content in text and (not t.calls or samples.CALL_SIGN in text) for t in turns)


def probe_template(prompter: Prompter, template: str) -> Probe:
    probe = _first(Probe(prompter, template, Habits()), "needs_tool_list", [False, True], QUESTION)
    probe = _first(probe, "lists_content", [False, True], QUESTION, ANSWER, FOLLOW_UP)
    with_tools = probe.assuming(shows_tools=True)
    probe = with_tools if samples.TOOL_NAME in with_tools.text([QUESTION]) else probe
    probe = _first(probe, "takes_calls", ["object", "text"], QUESTION, CALL)
    call = CALL if probe.habits.takes_calls else ANSWER
    probe = _with_habits_of_calls(probe.assuming(takes_thought=_place_of_thoughts(probe, call)))
    takes_results = probe.keeps(QUESTION, call, RESULT)
    # Mistral Nemo's shows the system message only if the user's turn is the last.
    takes_system = probe.keeps(RULES, QUESTION, *[call, RESULT] * takes_results)
    later = (RULES, QUESTION, ANSWER, samples.LATER_RULES, FOLLOW_UP)
    # DeepSeek's moves it to the top, so that all which follows misses the prefix cache.
    after_answer = probe.text(later).partition(ANSWER.content)[2]
    takes_later = probe.keeps(*later) and samples.LATER_RULES.content in after_answer
    return probe.assuming(
        takes_system=takes_system,
        takes_later_system=takes_system and takes_later,
        takes_repeated_roles=probe.keeps(QUESTION, FOLLOW_UP),
        takes_greeting=probe.keeps(ANSWER, QUESTION),
        teaches_by_default=_teaches_by_default(probe),
        takes_results=takes_results,
        takes_user_after_result=probe.keeps(QUESTION, call, RESULT, FOLLOW_UP),
    )


def _with_habits_of_calls(probe: Probe) -> Probe:
    nested = replace(probe, tools=samples.NESTED_TOOLS).text([QUESTION])
    probe = probe.assuming(shows_schemas_whole=samples.NESTED_SIGN in nested)
    if not probe.habits.takes_calls:
        return probe.assuming(shows_call_ids=False)
    called, with_null = probe.text([QUESTION, CALL]), probe.assuming(wants_null_beside_calls=True)
    if with_null.keeps(QUESTION, CALL) and len(with_null.text([QUESTION, CALL])) < len(called):
        probe = with_null
    return probe.assuming(
        takes_broken_arguments=probe.keeps(QUESTION, samples.BROKEN_CALL),
        shows_call_ids=CALL.calls[0].id in called,
        text_before_calls=_place_of_text_before_calls(probe),
    )


def _place_of_text_before_calls(probe: Probe) -> str:
    for place in ("beside", "as_thought", "own_turn"):
        habits = replace(probe.habits, text_before_calls=place)
        turns = [QUESTION, *with_text_placed(replace(CALL, content=samples.PREAMBLE), habits)]
        before_call = probe.text(turns).partition(samples.CALL_SIGN)[0]
        goes_on = place != "own_turn" or probe.keeps(*turns, RESULT, ANSWER, FOLLOW_UP)
        if samples.PREAMBLE in before_call and goes_on:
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
            turns = [QUESTION, replace(turn, reasoning=samples.THOUGHT)]
            text = probe.assuming(takes_thought=place).text(turns, think=True)
            if samples.THOUGHT in text and not _PRINTED_PART.search(text):
                return place
    return probe.habits.takes_thought
