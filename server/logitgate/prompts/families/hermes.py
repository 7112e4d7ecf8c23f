"""Hermes, Qwen 2.5 and 3, SmolLM3 and Granite 4."""

from logitgate.prompts.families.formats import NAME, CallFormat

CALLS = CallFormat(
    name="hermes",
    heads=(f'<tool_call>\n{{"name": "{NAME}", "arguments": ',),
    tails=("}\n</tool_call>",),
    triggers=("<tool_call>",),
    markers=("<tool_call>", "</tool_call>"),
    separators=("\n", ""),
    signs=("<tool_call>", '"arguments"'),
)
