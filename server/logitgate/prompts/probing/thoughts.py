"""Picks the format in which a model thinks. A template that writes a thought is the judge."""

from dataclasses import replace

from logitgate.prompts.composition import Composition, Content
from logitgate.prompts.families import generic
from logitgate.prompts.families.formats import ThoughtFormat
from logitgate.prompts.families.registry import THOUGHT_FORMATS
from logitgate.prompts.messages import arranged
from logitgate.prompts.probing.calls import reads_back, warned, without_end
from logitgate.prompts.probing.probe import ANSWER, CALL, QUESTION, THOUGHT, TOOL_USE, Probe
from logitgate.prompts.reasoning import ThinkingBudget, thinking_after
from logitgate.prompts.style import ChatStyle
from logitgate.prompts.turns import Turn

_UNKNOWN = (
    "The chat template marks thinking in a way that logitgate does not know. Under a constraint "
    "the model cannot think, and in free text its thinking stays in the content."
)


def with_thoughts(style: ChatStyle, probe: Probe, setting: str) -> ChatStyle:
    probe = replace(probe, caps=style.caps)
    found = _detected(style, probe)
    if found.thinks == "by_default":
        on, off = (probe.text([QUESTION], think=think) for think in (True, False))
        found = replace(found, lacks_thinking_switch=on == off)
    if setting == "auto":
        return found
    if setting == "none":  # the format still says how to close what the template opens
        return replace(found, thinks="never", warnings=style.warnings)
    named = [each for each in (found.thoughts, *THOUGHT_FORMATS) if each.name == setting]
    return replace(style, thoughts=named[0], thinks="by_default")


def _detected(style: ChatStyle, probe: Probe) -> ChatStyle:
    turns = [ANSWER, *[CALL] * bool(style.round_trips and style.caps.takes_calls)]
    thinking = [replace(turn, reasoning=THOUGHT) for turn in turns]
    texts = {turn: probe.text(arranged([QUESTION, turn], style), think=True) for turn in thinking}
    if not (written := {turn: text for turn, text in texts.items() if THOUGHT in text}):
        return _by_signs(style, probe)
    for format_ in THOUGHT_FORMATS:
        guess = replace(style, thoughts=format_, thinks="by_default")
        if all(_fits(guess, probe, turn, text) for turn, text in written.items()):
            return guess
    return warned(style, _UNKNOWN)


def _fits(style: ChatStyle, probe: Probe, turn: Turn, conversation: str) -> bool:
    prompt, format_ = probe.text([QUESTION], think=True), style.thoughts
    if format_.sign not in conversation and format_.answer_closing:
        return False
    if not conversation.startswith(prompt):  # the prompt opens the turn in its own way
        prompt = conversation.partition(THOUGHT)[0].rpartition(format_.tag)[0]
    thinking = thinking_after(prompt, ThinkingBudget(), format_, by_default=True)
    composition = Composition(
        Content(), None, thinking, TOOL_USE, style.calls, format_.answer_opening
    )
    return reads_back(without_end(conversation[len(prompt) :], probe), composition, turn)


def _by_signs(style: ChatStyle, probe: Probe) -> ChatStyle:
    """Most templates drop an earlier thought. Some still open one, or explain it."""
    if format_ := _signed(probe, think=True):
        is_usual = _signed(probe, think=None) is not None
        return replace(style, thoughts=format_, thinks="by_default" if is_usual else "if_enabled")
    # Some templates of models that do not think still know the tags, to strip them.
    has_switch = generic.THOUGHTS.tag in style.template and "enable_thinking" in style.template
    return replace(style, thinks="by_default") if has_switch else style


def _signed(probe: Probe, think: bool | None) -> ThoughtFormat | None:
    said = probe.text([QUESTION], False, think) + probe.text([QUESTION, ANSWER], False, think)
    return next((format_ for format_ in THOUGHT_FORMATS if format_.sign in said), None)
