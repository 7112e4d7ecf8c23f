"""For models that know no tools, and the thinking that most families share."""

from dataclasses import replace

from logitgate.prompts.families.formats import NAME, CallFormat, ThoughtFormat

# It is short, since its tokens count against the budget. It has no separator, or a stray newline
# would start another call. Such models copy results that stand in tags.
CALLS = CallFormat(
    name="generic",
    heads=(f"<tool_call>{NAME}(",),
    tails=(")</tool_call>",),
    triggers=("<tool_call>",),
    markers=("<tool_call>", "</tool_call>"),
    result="The tool returned: {}",
)

THOUGHTS = ThoughtFormat(
    name="think",
    openings=("<think>\n",),
    closing="</think>",
    markers=("<think>", "</think>"),
    sign="<think>\n",
    gaps=("\n\n", "\n"),
)
THOUGHTS_IN_LINE = replace(
    THOUGHTS, openings=("<think>", "\n<think>"), sign="<think>", gaps=("\n\n", "\n", "")
)
