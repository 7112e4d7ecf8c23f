"""Reads a constraint from a file, as editors save it."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

import yaml

from logitgate.errors import LogitgateError
from logitgate_grammar import Choice, Gbnf, JsonLayout, JsonSchema, LarkGrammar, Regex, Source

KINDS = {
    ".json": "schema",
    ".yaml": "schema",
    ".yml": "schema",
    ".gbnf": "grammar",
    ".lark": "lark",
    ".regex": "regex",
    ".choice": "choice",
}


def read_constraint(path: Path, kind: str | None = None, layout: JsonLayout = "spaced") -> Source:
    """The suffix gives the kind, unless one is named."""
    kind = kind or KINDS.get(path.suffix.lower())
    if kind is None:
        raise LogitgateError(f"{path}: end its name with one of {', '.join(KINDS)}, or give --kind")
    try:
        text = _decode(path.read_bytes())
        if kind == "schema":
            return JsonSchema(_parse_schema(text, path), layout)
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise LogitgateError(f"{path}: {error}") from error
    if kind in ("grammar", "lark"):
        return Gbnf(text) if kind == "grammar" else LarkGrammar(text)
    if kind == "regex":
        return Regex(text.strip("\n"))
    return Choice(tuple(line.strip() for line in text.split("\n") if line.strip()))


def _decode(data: bytes) -> str:
    """Windows tools write UTF-16, always with a byte order mark."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-16" if is_wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file as UTF-8") from error


class _Yaml12Loader(yaml.SafeLoader):
    """PyYAML reads YAML 1.1, where `no` is false, `12:30` is 750 and `1e3` is text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Yaml12Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None
    )


def _parse_schema(text: str, path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml"):
        # The round trip turns keys such as 404 into strings.
        text = json.dumps(yaml.load(text, _Yaml12Loader), default=str)
    return json.loads(text)
