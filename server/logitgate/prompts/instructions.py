"""What a model is told about the constraint. Every token of it costs prefill and attention."""

from logitgate.composing.composition import Content
from logitgate.prompts.schema_outline import outline
from logitgate_grammar import Choice, JsonSchema, Source

_LONGEST_CHOICE = 4096
"""In characters. A longer list could crowd the conversation out of the context."""


def instruction_for(content: Content) -> str | None:
    return "\n".join(filter(None, [content.description, _form(content.source)])) or None


def _form(source: Source | None) -> str | None:
    match source:
        case JsonSchema(schema) if schema == {"type": "object"}:
            return "Answer with a JSON object."
        case JsonSchema(schema):
            return f"Answer in JSON of this form: {outline(schema)}"
        case Choice(options) if sum(len(option) + 2 for option in options) <= _LONGEST_CHOICE:
            return "Answer with exactly one of these:\n" + "\n".join(options)
    return None
