"""Picks the formats in which a model is held to call and to think. The template is the judge."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from logitgate.core.generation import Call, Channel, Generation
from logitgate.prompts.composition import Composition, Content
from logitgate.prompts.families.formats import CallFormat, ThoughtFormat
from logitgate.prompts.families.registry import (
    CALL_FORMATS,
    GENERIC_CALLS,
    GENERIC_THOUGHTS,
    THOUGHT_FORMATS,
)
from logitgate.prompts.messages import arranged
from logitgate.prompts.output_parser import OutputParser
from logitgate.prompts.probing.probe import (
    ANSWER,
    CALL,
    QUESTION,
    THOUGHT,
    TOOL_USE,
    TWO_CALLS,
    Probe,
)
from logitgate.prompts.reasoning import ThinkingBudget, thinking_after
from logitgate.prompts.style import ChatStyle
from logitgate.prompts.turns import Turn
from logitgate_grammar import Vocabulary, compile_constraint

_UNKNOWN_CALLS = (
    "The chat template has tools in a format that logitgate does not know. Calls are held to the "
    "generic format instead. They will be valid, but the model was never trained on it."
)
_UNKNOWN_THOUGHTS = (
    "The chat template marks thinking in a way that logitgate does not know. Under a constraint "
    "the model cannot think, and in free text its thinking stays in the content."
)
_NO_TOOLS = "The chat template knows no tools, so a system message explains the generic format."
_NO_PLACE = "The chat template fails on an earlier call, even on one in the generic format."


def _reads_back(text: str, composition: Composition, turn: Turn) -> bool:
    """Whether `text` is a whole answer, and says what `turn` does but for blanks around texts."""
    if (channels := _read(text, composition)) is None:
        return False
    calls = [(c.name, json.loads(said)) for c, said in channels.items() if isinstance(c, Call)]
    return (
        calls == [(call.name, call.parsed) for call in turn.calls]
        and channels["content"].strip() == turn.content
        and channels["reasoning"].strip() == (turn.reasoning or "")
    )


def _read(text: str, composition: Composition) -> dict[Channel | None, str] | None:
    generation, vocabulary = composition.apply(Generation(())), _single_bytes()
    assert generation.source is not None and generation.parts is not None
    constraint = compile_constraint(generation.source, vocabulary)
    if not constraint.accepts(text):
        return None
    parser = OutputParser(generation.parts, vocabulary)
    parser.expect(constraint.spans(text.encode()))
    channels: dict[Channel | None, str] = defaultdict(str)
    for channel, piece, *_ in [*parser.read(text.encode()), *parser.finish(is_cut_off=False)]:
        channels[channel] += piece
    return channels


@cache
def _single_bytes() -> Vocabulary:
    """The result does not depend on how tokens divide, and a model's own take seconds to index."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: id_ for id_, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<the end>"])
    return Vocabulary(tokenizer, eos_tokens=[len(letters)])


def with_calls(style: ChatStyle, probe: Probe, setting: str) -> ChatStyle:
    if setting != "auto":
        forced = _judged(style, probe, CALL_FORMATS[setting])
        warning = f"The chat template does not write calls as --tool-format {setting} does."
        return forced if forced.round_trips else _warned(forced, warning)
    judged = (_judged(style, probe, format_) for format_ in _candidates(probe))
    if found := next((each for each in judged if each.round_trips), None):
        return found
    fallback = _judged(style, probe, GENERIC_CALLS)
    if style.caps.shows_tools or style.caps.takes_calls:
        return _warned(replace(fallback, round_trips=False), _UNKNOWN_CALLS)
    return _warned(fallback, _NO_TOOLS if fallback.round_trips else _NO_PLACE)


def _warned(style: ChatStyle, warning: str) -> ChatStyle:
    return replace(style, warnings=(*style.warnings, warning))


def _candidates(probe: Probe) -> list[CallFormat]:
    known = [format_ for format_ in CALL_FORMATS.values() if format_ is not GENERIC_CALLS]
    if probe.caps.takes_calls:
        return known
    # It writes no call to go by, but it may describe one.
    said = probe.text([QUESTION]) + probe.template.replace("\\", "")
    return [each for each in known if all(sign in said for sign in each.signs or each.markers)]


def _judged(style: ChatStyle, probe: Probe, format_: CallFormat) -> ChatStyle:
    if format_ is GENERIC_CALLS:
        probe = probe.assuming(shows_tools=False, takes_calls=None)
    style = replace(style, caps=probe.caps, calls=format_, round_trips=False)
    turn = TWO_CALLS if format_.separators else CALL
    text = _calls_in(probe.text(arranged([QUESTION, turn], style)), probe, format_)
    if text is None:
        return style
    for variant in dict.fromkeys([format_, _with_blanks_of(text, format_)]):
        composition = Composition(Content(), tools=TOOL_USE, call_format=variant)
        if _reads_back(text, composition, turn):
            return replace(style, calls=variant, round_trips=True)
    return style


def _with_blanks_of(calls: str, format_: CallFormat) -> CallFormat:
    """Many templates leak their own indentation after a call, which a model may then copy."""
    tail, closing = format_.tails[0], format_.closings[0]
    blanks = re.findall(rf"{re.escape(tail)}(\s+)", calls) if tail else []
    separators = [blank + each.lstrip() for blank in blanks for each in format_.separators[:1]]
    closings = [blank + closing for blank in blanks]
    end = calls[len(calls.rstrip()) :] if closing else ""
    return replace(
        format_,
        separators=(*format_.separators, *separators),
        closings=(*format_.closings, *(each + end for each in closings or [closing] * bool(end))),
    )


def _calls_in(conversation: str, probe: Probe, format_: CallFormat) -> str | None:
    """All that the model's turn has in the place of an answer, if it begins with a trigger."""
    turn = _after(conversation, QUESTION)
    start = min((turn.index(each) for each in format_.triggers if each in turn), default=None)
    before_answer = _after(probe.text([QUESTION, ANSWER]), QUESTION).partition(ANSWER.content)[0]
    headers = before_answer, _after(probe.text([QUESTION]), QUESTION)
    is_whole = start is not None and _solid(turn[:start]) in map(_solid, headers)
    return _without_end(turn[start:], probe) if is_whole else None


def _without_end(turn: str, probe: Probe) -> str:
    """Less what the template ends any answer with, which stands for the model's end token."""
    end = _after(probe.text([QUESTION, ANSWER]), ANSWER)
    return turn.partition(end.rstrip())[0] if end.strip() else turn.removesuffix(end)


def _solid(text: str) -> str:
    return "".join(text.split())


def _after(conversation: str, turn: Turn) -> str:
    return conversation.rpartition(turn.content)[2]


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
    return _warned(style, _UNKNOWN_THOUGHTS)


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
    return _reads_back(_without_end(conversation[len(prompt) :], probe), composition, turn)


def _by_signs(style: ChatStyle, probe: Probe) -> ChatStyle:
    """Most templates drop an earlier thought. Some still open one, or explain it."""
    if format_ := _signed(probe, think=True):
        is_usual = _signed(probe, think=None) is not None
        return replace(style, thoughts=format_, thinks="by_default" if is_usual else "if_enabled")
    # Some templates of models that do not think still know the tags, to strip them.
    has_switch = GENERIC_THOUGHTS.tag in style.template and "enable_thinking" in style.template
    return replace(style, thinks="by_default") if has_switch else style


def _signed(probe: Probe, think: bool | None) -> ThoughtFormat | None:
    said = probe.text([QUESTION], False, think) + probe.text([QUESTION, ANSWER], False, think)
    return next((format_ for format_ in THOUGHT_FORMATS if format_.sign in said), None)
