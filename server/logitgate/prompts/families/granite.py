"""Granite 3. Granite 4 writes Hermes's calls."""

from logitgate.prompts.families.formats import NAME, CallFormat, ThoughtFormat

CALLS = CallFormat(
    name="granite",
    heads=(f'{{"name": "{NAME}", "arguments": ',),
    tails=("}",),
    triggers=("<|tool_call|>",),
    markers=("<|tool_call|>",),
    openings=("<|tool_call|>[", "<|tool_call|> ["),
    separators=(", ",),
    closings=("]",),
    result=None,
)

THOUGHTS = ThoughtFormat(
    name="granite",
    openings=("<think>",),
    closing="</think>",
    markers=("<think>", "</think>"),
    sign="<response></response>",
    gaps=("\n\n<response>", "\n<response>", "<response>", ""),
    answer_closing="</response>",
)
