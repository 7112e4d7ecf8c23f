"""GLM 4.5 and later."""

from dataclasses import replace

from logitgate.prompts.families.formats import NAME, CallFormat, InTags

CALLS = CallFormat(
    name="glm",
    heads=(f"<tool_call>{NAME}\n",),
    tails=("</tool_call>",),
    triggers=("<tool_call>",),
    markers=(
        "<tool_call>",
        "</tool_call>",
        "<arg_key>",
        "</arg_key>",
        "<arg_value>",
        "</arg_value>",
    ),
    arguments=InTags("<arg_key>", "</arg_key>\n<arg_value>", ("</arg_value>",), "\n"),
    separators=("\n",),
    interrupts_thoughts=True,
)
CALLS_IN_LINE = replace(
    CALLS,
    name="glm-4.7",
    heads=(f"<tool_call>{NAME}",),
    arguments=InTags("<arg_key>", "</arg_key><arg_value>", ("</arg_value>",)),
    separators=("",),
)
