"""Mistral, Ministral, Magistral and Devstral."""

from logitgate.prompts.families.formats import ID, NAME, CallFormat, ThoughtFormat

CALLS = CallFormat(
    name="mistral-args",
    heads=(f"[TOOL_CALLS]{NAME}[ARGS]", f"[TOOL_CALLS]{NAME}[CALL_ID]{ID}[ARGS]"),
    tails=("",),
    triggers=("[TOOL_CALLS]",),
    markers=("[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"),
    signs=("[TOOL_CALLS]", "[ARGS]"),
)
LISTED_CALLS = CallFormat(
    name="mistral",
    heads=(f'{{"name": "{NAME}", "arguments": ',),
    tails=("}", f', "id": "{ID}"}}'),
    triggers=("[TOOL_CALLS]",),
    markers=("[TOOL_CALLS]",),
    openings=("[TOOL_CALLS][", "[TOOL_CALLS] ["),
    separators=(", ",),
    closings=("]",),
)

THOUGHTS = ThoughtFormat(
    name="mistral",
    openings=("[THINK]",),
    closing="[/THINK]",
    markers=("[THINK]", "[/THINK]"),
    sign="[THINK]",
)
