"""DeepSeek V3, R1 and later."""

from dataclasses import replace

from logitgate.prompts.families.formats import NAME, CallFormat, InTags

_BEGIN_ALL, _END_ALL = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
_BEGIN, _SEPARATOR, _END = "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"

V3_1_CALLS = CallFormat(
    name="deepseek-v3.1",
    heads=(f"{_BEGIN}{NAME}{_SEPARATOR}",),
    tails=(_END,),
    triggers=(_BEGIN_ALL,),
    markers=(_BEGIN_ALL, _BEGIN, _SEPARATOR, _END, _END_ALL),
    openings=(_BEGIN_ALL,),
    closings=(_END_ALL,),
    result=None,
)
V3_CALLS = replace(
    V3_1_CALLS,
    name="deepseek-v3",
    heads=(f"{_BEGIN}function{_SEPARATOR}{NAME}\n```json\n",),
    tails=(f"\n```{_END}",),
    separators=("\n",),
    signs=(_BEGIN_ALL, "```json"),
)


def _dsml(name: str, block: str) -> CallFormat:
    return CallFormat(
        name=name,
        heads=(f'<｜DSML｜invoke name="{NAME}">\n',),
        tails=("</｜DSML｜invoke>\n",),
        triggers=(f"<｜DSML｜{block}>",),
        markers=("｜DSML｜",),
        arguments=InTags(
            before_key='<｜DSML｜parameter name="',
            before_string='" string="true">',
            before_other='" string="false">',
            closers=("</｜DSML｜parameter>",),
            after_member="\n",
        ),
        openings=(f"<｜DSML｜{block}>\n",),
        closings=(f"</｜DSML｜{block}>",),
        interrupts_thoughts=True,
        signs=("｜DSML｜", block),
        result=None,
    )


V3_2_CALLS = _dsml("deepseek-v3.2", "function_calls")
V4_CALLS = _dsml("deepseek-v4", "tool_calls")
