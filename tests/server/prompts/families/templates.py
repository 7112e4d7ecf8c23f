"""Small chat templates that write as each family's own do, and what its models would write."""

# ruff: noqa: E501  # a line break in a template would change what it writes

from typing import NamedTuple

FRAME = """
{%- if tools %}<|tools|>{{ tools | tojson }}{% endif %}
{%- for m in messages %}<|{{ m.role }}|>
{%- if m.reasoning_content %}THOUGHT{% endif %}
{%- if m.tool_calls %}{{ m.content }}OPENING
{%- for call in m.tool_calls %}{% set f = call.function %}{% if not loop.first %}SEPARATOR{% endif %}CALL
{%- endfor %}CLOSING
{%- else %}{% if m.role == 'assistant' %}BEFORE_ANSWER{% endif %}{{ m.content }}
{%- endif %}<|over|>
{%- endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"""
JSON = "{{ f.arguments | tojson }}"
VALUE = "{{ v if v is string else v | tojson }}"
BARE = """
{%- macro bare(v) %}
{%- if v is string %}<|"|>{{ v }}<|"|>
{%- elif v is mapping %}{{ '{' }}{% for k, x in v | dictsort %}{{ k }}:{{ bare(x) }}{{ ',' if not loop.last }}{% endfor %}{{ '}' }}
{%- elif v is sequence %}[{% for x in v %}{{ bare(x) }}{{ ',' if not loop.last }}{% endfor %}]
{%- else %}{{ v | tojson }}{% endif %}
{%- endmacro %}"""


def template(call, opening="", separator="", closing="", thought="", before_answer=""):
    pieces = {"CALL": call, "OPENING": opening, "SEPARATOR": separator, "CLOSING": closing}
    pieces |= {"THOUGHT": thought.replace("…", "{{ m.reasoning_content }}")}
    text = FRAME
    for name, piece in (pieces | {"BEFORE_ANSWER": before_answer}).items():
        text = text.replace(name, piece.replace("\n", "{{ '\\n' }}"))
    return BARE + text


def members(form):
    return "{% for k, v in f.arguments | items %}" + form + "{% endfor %}"


def dsml(block):
    member = '<｜DSML｜parameter name="{{ k }}" string="{{ (v is string) | tojson }}">'
    each = members(f"{member}{VALUE}</｜DSML｜parameter>\n")
    return template(
        f'<｜DSML｜invoke name="{{{{ f.name }}}}">\n{each}</｜DSML｜invoke>\n',
        f"<｜DSML｜{block}>\n",
        closing=f"</｜DSML｜{block}>",
        thought="<think>…</think>",
    )


class Family(NamedTuple):
    template: str
    reasoning_format: str
    thought: str
    """As the model writes `Hm.`"""
    call: str
    """As the model calls `weather` for Oslo and 2 days."""


ARGUMENTS = '{"city": "Oslo", "days": 2}'
DSML_CALL = (
    '<｜DSML｜invoke name="weather">\n'
    '<｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>\n'
    '<｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter>\n</｜DSML｜invoke>\n'
)
DEEPSEEK = {"opening": "<｜tool▁calls▁begin｜>", "closing": "<｜tool▁calls▁end｜>"}
FAMILIES = {
    "qwen-xml": Family(
        template(
            "<tool_call>\n<function={{ f.name }}>\n"
            + members(
                "<parameter={{ k }}>\n{{ v | tojson if v is iterable and v is not string else v }}\n</parameter>\n"
            )
            + "</function>\n</tool_call>",
            separator="\n",
            thought="<think>\n…\n</think>\n\n",
        ),
        "think",
        "<think>\nHm.</think>\n\n",
        "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n"
        "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>\n",
    ),
    "glm": Family(
        template(
            "<tool_call>{{ f.name }}\n"
            + members(f"<arg_key>{{{{ k }}}}</arg_key>\n<arg_value>{VALUE}</arg_value>\n")
            + "</tool_call>",
            separator="\n",
            thought="\n<think>…</think>\n",
        ),
        "think",
        "\n<think>Hm.</think>\n",
        "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n"
        "<arg_key>days</arg_key>\n<arg_value>2</arg_value>\n</tool_call>",
    ),
    "glm-4.7": Family(
        template(
            "<tool_call>{{ f.name }}"
            + members(f"<arg_key>{{{{ k }}}}</arg_key><arg_value>{VALUE}</arg_value>")
            + "</tool_call>",
            thought="<think>…</think>",
        ),
        "think",
        "<think>Hm.</think>",
        "<tool_call>weather<arg_key>city</arg_key><arg_value>Oslo</arg_value>"
        "<arg_key>days</arg_key><arg_value>2</arg_value></tool_call>",
    ),
    "deepseek-v3": Family(
        template(
            "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{ f.name }}\n```json\n"
            "{{ '' + f.arguments }}\n```<｜tool▁call▁end｜>",
            separator="\n",
            **DEEPSEEK,
        ),
        "none",
        "",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n"
        f"{ARGUMENTS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    "deepseek-v3.1": Family(
        template(
            f"<｜tool▁call▁begin｜>{{{{ f.name }}}}<｜tool▁sep｜>{JSON}<｜tool▁call▁end｜>",
            **DEEPSEEK,
        ),
        "none",
        "",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather<｜tool▁sep｜>{ARGUMENTS}"
        "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    "deepseek-v3.2": Family(
        dsml("function_calls"),
        "think",
        "<think>Hm.</think>\n\n",
        f"<｜DSML｜function_calls>\n{DSML_CALL}</｜DSML｜function_calls>",
    ),
    "deepseek-v4": Family(
        dsml("tool_calls"),
        "think",
        "<think>Hm.</think>\n\n",
        f"<｜DSML｜tool_calls>\n{DSML_CALL}</｜DSML｜tool_calls>",
    ),
    "kimi": Family(
        template(
            f"<|tool_call_begin|>{{{{ call.id }}}}<|tool_call_argument_begin|>{JSON}<|tool_call_end|>",
            "<|tool_calls_section_begin|>",
            closing="<|tool_calls_section_end|>",
        ),
        "none",
        "",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:12"
        f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    ),
    "gpt-oss": Family(
        template(
            f" to=functions.{{{{ f.name }}}}<|channel|>commentary json<|message|>{JSON}<|call|>",
            thought="<|channel|>analysis<|message|>…<|end|><|start|>assistant",
            before_answer="<|channel|>final<|message|>",
        ).replace("reasoning_content", "thinking")
        + "{{ reasoning_effort if reasoning_effort }}",
        "gpt-oss",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{ARGUMENTS}",
    ),
    "gemma4": Family(
        template(
            "<|tool_call>call:{{ f.name }}{{ bare(f.arguments) }}<tool_call|>",
            thought="<|channel>thought\n…\n<channel|>",
        ),
        "gemma4",
        "<|channel>thought\nHm.<channel|>",
        '<|tool_call>call:weather{days:2,city:<|"|>Oslo<|"|>}<tool_call|><|tool_response>',
    ),
    "mistral-args": Family(
        template(
            f"[TOOL_CALLS]{{{{ f.name }}}}[CALL_ID]{{{{ call.id }}}}[ARGS]{JSON}",
            thought="[THINK]…[/THINK]",
        ),
        "mistral",
        "[THINK]Hm.[/THINK]",
        f"[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}",
    ),
    "granite": Family(
        "{% if messages[0].role != 'system' %}{{ 'Call with <|tool_call|>.' if tools }}"
        "{{ 'Use <think></think> and <response></response>.' if thinking }}{% endif %}"
        "{{ tools | tojson if tools }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|over|>"
        "{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}",
        "granite",
        "<think>Hm.</think>",
        f'<|tool_call|>[{{"name": "weather", "arguments": {ARGUMENTS}}}]',
    ),
}
