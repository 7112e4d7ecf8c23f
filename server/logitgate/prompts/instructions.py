"""What a model is told about the constraint. Every token of it costs prefill and attention."""

from typing import Any

from logitgate.composing.composition import Content
from logitgate.prompts.schema_outline import outline
from logitgate_grammar import Choice, JsonSchema, Regex
from logitgate_grammar.json_schema.reading.repairs import repair

_LONGEST_SHOWN = 4096
"""In characters. A longer choice or pattern could crowd the conversation out of the context."""


def instruction_for(content: Content) -> str | None:
    if content.tables:
        task = "Answer with one SQLite query" if content.source else "Write SQLite queries"
        return "\n".join([f"{task} on these tables:", *content.tables])
    match content.source:
        case JsonSchema(schema):
            return "\n".join(filter(None, [content.description, _json_form(schema)]))
        case Choice(options) if sum(len(option) + 1 for option in options) <= _LONGEST_SHOWN:
            return "Answer with exactly one of these:\n" + "\n".join(options)
        case Regex(pattern) if len(pattern) <= _LONGEST_SHOWN:
            return f"Answer with text that matches this regular expression: {pattern}"
    return content.description and f"Answer in this form: {content.description}"


def _json_form(schema: Any) -> str:
    if schema == {"type": "object"}:
        return "Answer with a JSON object."
    return f"Answer in JSON of this form: {outline(repair(schema).schema)}"
