"""Kimi K2."""

from logitgate.prompts.families.formats import INDEX, NAME, CallFormat

_BEGIN_ALL, _END_ALL = "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"
_BEGIN, _SEPARATOR, _END = (
    "<|tool_call_begin|>",
    "<|tool_call_argument_begin|>",
    "<|tool_call_end|>",
)
_ID = f"functions.{NAME}:{INDEX}"

CALLS = CallFormat(
    name="kimi",
    heads=(f"{_BEGIN}{_ID}{_SEPARATOR}",),
    tails=(_END,),
    triggers=(_BEGIN_ALL,),
    markers=(_BEGIN_ALL, _BEGIN, _SEPARATOR, _END, _END_ALL),
    openings=(_BEGIN_ALL,),
    closings=(_END_ALL,),
    interrupts_thoughts=True,
    call_id=_ID,
    result=None,
)
