"""Llama 3.1 to 3.3."""

from logitgate.prompts.families.formats import NAME, CallFormat

CALLS = CallFormat(
    name="llama3",
    heads=(f'{{"name": "{NAME}", "parameters": ',),
    tails=("}",),
    triggers=('{"name"', "<|python_tag|>"),
    markers=("<|python_tag|>",),
    openings=("", "<|python_tag|>"),
    separators=(),
    follows_text=False,
    signs=("<|start_header_id|>", "ipython"),
)
