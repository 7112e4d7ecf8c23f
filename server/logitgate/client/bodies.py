"""Writes the parts of a request's body, its constraint among them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from logitgate_grammar import Choice, Gbnf, JsonSchema, LarkGrammar, Regex, Source, SqlQuery
from logitgate_grammar.sources import dump_source

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
DECISIONS = "/v1/decisions"
RESPONSES = "/v1/responses"
STYLE_FIELDS = ("json_layout", "key_order", "extra_keys")
UNREAD_FIELDS = ("stream", "n", "n_cmpl", "tools", "functions", "logprobs", "template", "trace")
"""What they add to a reply has no place in a result or a row."""


def constraint_fields(source: Source) -> dict[str, Any]:
    """Only a child server takes `source`."""
    match source:
        case JsonSchema(schema, layout, key_order, extra_keys):
            style = zip(STYLE_FIELDS, (layout, key_order, extra_keys), strict=True)
            return dict(style, json_schema=schema)
        case Regex(pattern):
            return {"regex": pattern}
        case SqlQuery(tables):
            return {"sql": tables}
        case Choice(options):
            return {"choice": options}
        # A server takes a blank grammar for none at all.
        case Gbnf(text) if text.strip():
            return {"grammar": text}
        case LarkGrammar(text, extra_keys) if text.strip():
            return {"lark": text} | ({"extra_keys": extra_keys} if "%json" in text else {})
    return {"source": dump_source(source)}


def messages(prompt: str | Iterable[Mapping[str, Any]], system: str | None) -> list[Any]:
    turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    return [{"role": "system", "content": system}, *turns] if system else turns


def question(instructions: str, choices: Iterable[Any] | None) -> dict[str, Any]:
    """A mapping gives each choice a description. With no choices, the answer is yes or no."""
    if choices is None:
        return {"type": "predicate", "instructions": instructions}
    return {"type": "choice", "instructions": instructions, "choices": described("value", choices)}


def described(key: str, options: Iterable[Any]) -> list[dict[str, Any]]:
    if isinstance(options, str):
        raise TypeError(f"Give the options as a list, and not as the one string {options!r:.80}.")
    if isinstance(options, Mapping):
        return [{key: option, "description": about} for option, about in options.items()]
    return [{key: option} for option in options]


class GivenConstraint(NamedTuple):
    source: Source
    name: str | None = None
    """If the server has it under one. The model is then shown its description."""
    adapter: TypeAdapter[Any] | None = None
    """If it is a class, whose validators can ask for more than a schema says."""

    @property
    def fields(self) -> dict[str, Any]:
        fields = constraint_fields(self.source)
        if self.name is None:
            return fields
        style = {name: fields[name] for name in STYLE_FIELDS if name in fields}
        return style | {"constraint": self.name}

    @property
    def has_quotes(self) -> bool:
        """As far as shows without compiling it."""
        return '"x-quote":true' in dump_source(self.source)

    def objection_to(self, text: str) -> str | None:
        try:
            if self.adapter:
                self.adapter.validate_json(text)
        except ValidationError as error:
            return " ".join(map(_in_words, error.errors()[:5]))
        except Exception as error:  # the user's own code runs here
            return f"The class fails on {text:.200}: {error!r:.200}"
        return None


def _in_words(fault: ErrorDetails) -> str:
    place = ".".join(map(str, fault["loc"])) or "the answer"
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
    return f"The class refuses {place}: {reason.rstrip('.')}."
