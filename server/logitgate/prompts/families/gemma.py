"""Gemma 4."""

from logitgate.prompts.families.formats import NAME, CallFormat, ThoughtFormat, WithBareKeys

CALLS = CallFormat(
    name="gemma4",
    heads=(f"<|tool_call>call:{NAME}",),
    tails=("<tool_call|>",),
    triggers=("<|tool_call>",),
    markers=("<|tool_call>", "<tool_call|>", '<|"|>', "<|tool_response>"),
    arguments=WithBareKeys('<|"|>'),
    closings=("", "<|tool_response>"),
    interrupts_thoughts=True,
)

THOUGHTS = ThoughtFormat(
    name="gemma4",
    openings=("<|channel>thought\n",),
    closing="<channel|>",
    markers=("<|channel>", "<channel|>"),
    sign="<|channel>thought",
)
