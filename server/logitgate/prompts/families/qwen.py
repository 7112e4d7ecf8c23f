"""Qwen3-Coder, Qwen 3.5 and later, and Nemotron 3."""

from logitgate.prompts.families.formats import NAME, CallFormat, InTags

CALLS = CallFormat(
    name="qwen-xml",
    # Qwen3-Coder often leaves the first tag out.
    heads=(f"<tool_call>\n<function={NAME}>\n", f"<function={NAME}>\n"),
    tails=("</function>\n</tool_call>",),
    triggers=("<tool_call>", "<function="),
    markers=("<tool_call>", "</tool_call>"),
    # A model that leaves the line break out must not find itself still within the string.
    arguments=InTags("<parameter=", ">\n", ("\n</parameter>", "</parameter>"), "\n"),
    separators=("\n",),
    closings=("", "\n"),
    interrupts_thoughts=True,
    signs=("<tool_call>", "<function=", "<parameter="),
)
