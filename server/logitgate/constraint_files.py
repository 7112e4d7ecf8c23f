"""Reads a constraint from a file, as editors save it."""

import json
from pathlib import Path
from typing import Any

import yaml

from logitgate.errors import LogitgateError
from logitgate_grammar import Choice, Gbnf, JsonLayout, JsonSchema, Regex, Source

KINDS = {
    ".json": "schema",
    ".yaml": "schema",
    ".yml": "schema",
    ".gbnf": "grammar",
    ".regex": "regex",
    ".choice": "choice",
}


def read_constraint(path: Path, kind: str | None = None, layout: JsonLayout = "spaced") -> Source:
    """The suffix gives the kind, unless one is named."""
    kind = kind or KINDS.get(path.suffix.lower())
    if kind is None:
        raise LogitgateError(f"{path}: end its name with one of {', '.join(KINDS)}, or give --kind")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if kind == "schema":
            return JsonSchema(_parse_schema(text, path), layout)
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise LogitgateError(f"{path}: {error}") from error
    if kind == "grammar":
        return Gbnf(text)
    text = text.removesuffix("\n")
    return Regex(text) if kind == "regex" else Choice(tuple(text.split("\n")))


def _parse_schema(text: str, path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml"):
        # The round trip turns what only YAML has, such as dates, into JSON's strings.
        text = json.dumps(yaml.safe_load(text), default=str)
    return json.loads(text)
