"""All the formats. Where a template fits several, the first counts."""

from dataclasses import replace

from logitgate.prompts.families.formats import (
    ID,
    INDEX,
    NAME,
    CallFormat,
    InTags,
    ThoughtFormat,
    WithBareKeys,
)

# For models that know no tools, and the thinking that most families share.
# It is short, since its tokens count against the budget. It has no separator, or a stray newline
# would start another call. Such models copy results that stand in tags.
GENERIC_CALLS = CallFormat(
    name="generic",
    heads=(f"<tool_call>{NAME}(",),
    tails=(")</tool_call>",),
    triggers=("<tool_call>",),
    markers=("<tool_call>", "</tool_call>"),
    result="The tool returned: {}",
)

GENERIC_THOUGHTS = ThoughtFormat(
    name="think",
    openings=("<think>\n",),
    closing="</think>",
    markers=("<think>", "</think>"),
    sign="<think>\n",
    gaps=("\n\n", "\n"),
)
GENERIC_THOUGHTS_IN_LINE = replace(
    GENERIC_THOUGHTS, openings=("<think>", "\n<think>"), sign="<think>", gaps=("\n\n", "\n", "")
)

# DeepSeek V3, R1 and later.
_BEGIN_ALL, _END_ALL = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
_BEGIN, _SEPARATOR, _END = "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"

DEEPSEEK_V3_1_CALLS = CallFormat(
    name="deepseek-v3.1",
    heads=(f"{_BEGIN}{NAME}{_SEPARATOR}",),
    tails=(_END,),
    triggers=(_BEGIN_ALL,),
    markers=(_BEGIN_ALL, _BEGIN, _SEPARATOR, _END, _END_ALL),
    openings=(_BEGIN_ALL,),
    closings=(_END_ALL,),
    result=None,
)
DEEPSEEK_V3_CALLS = replace(
    DEEPSEEK_V3_1_CALLS,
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


DEEPSEEK_V3_2_CALLS = _dsml("deepseek-v3.2", "function_calls")
DEEPSEEK_V4_CALLS = _dsml("deepseek-v4", "tool_calls")

# Gemma 4.
GEMMA_CALLS = CallFormat(
    name="gemma4",
    heads=(f"<|tool_call>call:{NAME}",),
    tails=("<tool_call|>",),
    triggers=("<|tool_call>",),
    markers=("<|tool_call>", "<tool_call|>", '<|"|>', "<|tool_response>"),
    arguments=WithBareKeys('<|"|>'),
    closings=("", "<|tool_response>"),
    interrupts_thoughts=True,
)

GEMMA_THOUGHTS = ThoughtFormat(
    name="gemma4",
    openings=("<|channel>thought\n",),
    closing="<channel|>",
    markers=("<|channel>", "<channel|>"),
    sign="<|channel>thought",
)

# GLM 4.5 and later.
GLM_CALLS = CallFormat(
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
GLM_CALLS_IN_LINE = replace(
    GLM_CALLS,
    name="glm-4.7",
    heads=(f"<tool_call>{NAME}",),
    arguments=InTags("<arg_key>", "</arg_key><arg_value>", ("</arg_value>",)),
    separators=("",),
)

# gpt-oss, whose turn is a row of messages on channels.
_GPT_OSS_MARKERS = (
    "<|start|>",
    "<|channel|>",
    "<|constrain|>",
    "<|message|>",
    "<|end|>",
    "<|call|>",
)
_RECIPIENT, _CHANNEL = f" to=functions.{NAME}", "<|channel|>commentary"

GPT_OSS_CALLS = CallFormat(
    name="gpt-oss",
    # The template names the recipient first, and the model mostly names the channel first.
    heads=tuple(
        f"{address}{kind}<|message|>"
        for address in (_CHANNEL + _RECIPIENT, _RECIPIENT + _CHANNEL)
        for kind in (" <|constrain|>json", "<|constrain|>json", " json", "")
    ),
    tails=("",),
    triggers=(" to=functions.", _CHANNEL),
    markers=_GPT_OSS_MARKERS,
    separators=(),
    closings=("", "<|call|>"),
    follows_text=False,
    signs=("<|channel|>commentary",),
)

GPT_OSS_THOUGHTS = ThoughtFormat(
    name="gpt-oss",
    openings=("<|channel|>analysis<|message|>",),
    closing="<|end|>",
    markers=_GPT_OSS_MARKERS,
    sign="<|channel|>final",
    gaps=("<|start|>assistant",),
    answer_openings=tuple(
        f"<|channel|>final{kind}<|message|>"
        for kind in ("", " <|constrain|>json", " <|constrain|>JSON")
    ),
    efforts={"medium": "medium"}
    | dict.fromkeys(["none", "minimal", "low"], "low")
    | dict.fromkeys(["high", "xhigh", "max"], "high"),
)

# Granite 3. Granite 4 writes Hermes's calls.
GRANITE_CALLS = CallFormat(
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

GRANITE_THOUGHTS = ThoughtFormat(
    name="granite",
    openings=("<think>",),
    closing="</think>",
    markers=("<think>", "</think>"),
    sign="<response></response>",
    gaps=("\n\n<response>", "\n<response>", "<response>", ""),
    answer_closing="</response>",
)

# Hermes, Qwen 2.5 and 3, SmolLM3 and Granite 4.
HERMES_CALLS = CallFormat(
    name="hermes",
    heads=(f'<tool_call>\n{{"name": "{NAME}", "arguments": ',),
    tails=("}\n</tool_call>",),
    triggers=("<tool_call>",),
    markers=("<tool_call>", "</tool_call>"),
    separators=("\n", ""),
    signs=("<tool_call>", '"arguments"'),
)

# Kimi K2.
_KIMI_BEGIN_ALL, _KIMI_END_ALL = "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"
_KIMI_BEGIN, _KIMI_SEPARATOR, _KIMI_END = (
    "<|tool_call_begin|>",
    "<|tool_call_argument_begin|>",
    "<|tool_call_end|>",
)
_KIMI_ID = f"functions.{NAME}:{INDEX}"

KIMI_CALLS = CallFormat(
    name="kimi",
    heads=(f"{_KIMI_BEGIN}{_KIMI_ID}{_KIMI_SEPARATOR}",),
    tails=(_KIMI_END,),
    triggers=(_KIMI_BEGIN_ALL,),
    markers=(_KIMI_BEGIN_ALL, _KIMI_BEGIN, _KIMI_SEPARATOR, _KIMI_END, _KIMI_END_ALL),
    openings=(_KIMI_BEGIN_ALL,),
    closings=(_KIMI_END_ALL,),
    interrupts_thoughts=True,
    call_id=_KIMI_ID,
    result=None,
)

# Llama 3.1 to 3.3.
LLAMA_CALLS = CallFormat(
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

# Mistral, Ministral, Magistral and Devstral.
MISTRAL_CALLS = CallFormat(
    name="mistral-args",
    heads=(f"[TOOL_CALLS]{NAME}[ARGS]", f"[TOOL_CALLS]{NAME}[CALL_ID]{ID}[ARGS]"),
    tails=("",),
    triggers=("[TOOL_CALLS]",),
    markers=("[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"),
    signs=("[TOOL_CALLS]", "[ARGS]"),
)
MISTRAL_LISTED_CALLS = CallFormat(
    name="mistral",
    heads=(f'{{"name": "{NAME}", "arguments": ',),
    tails=("}", f', "id": "{ID}"}}'),
    triggers=("[TOOL_CALLS]",),
    markers=("[TOOL_CALLS]",),
    openings=("[TOOL_CALLS][", "[TOOL_CALLS] ["),
    separators=(", ",),
    closings=("]",),
)

MISTRAL_THOUGHTS = ThoughtFormat(
    name="mistral",
    openings=("[THINK]",),
    closing="[/THINK]",
    markers=("[THINK]", "[/THINK]"),
    sign="[THINK]",
)

# Qwen3-Coder, Qwen 3.5 and later, and Nemotron 3.
QWEN_CALLS = CallFormat(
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

CALL_FORMATS = {
    format_.name: format_
    for format_ in (
        QWEN_CALLS,
        GLM_CALLS,
        GLM_CALLS_IN_LINE,
        HERMES_CALLS,
        LLAMA_CALLS,
        MISTRAL_CALLS,
        MISTRAL_LISTED_CALLS,
        DEEPSEEK_V3_CALLS,
        DEEPSEEK_V3_1_CALLS,
        DEEPSEEK_V3_2_CALLS,
        DEEPSEEK_V4_CALLS,
        KIMI_CALLS,
        GPT_OSS_CALLS,
        GEMMA_CALLS,
        GRANITE_CALLS,
        GENERIC_CALLS,
    )
}
THOUGHT_FORMATS = (
    GRANITE_THOUGHTS,
    GENERIC_THOUGHTS,
    GENERIC_THOUGHTS_IN_LINE,
    MISTRAL_THOUGHTS,
    GPT_OSS_THOUGHTS,
    GEMMA_THOUGHTS,
)
