"""Reads a constraint from a file, as editors save it."""

import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from logitgate.errors import LogitgateError
from logitgate.json_style import JsonStyle
from logitgate_grammar import Choice, Gbnf, LarkGrammar, Regex, Source

KINDS = {
    ".json": "schema",
    ".yaml": "schema",
    ".yml": "schema",
    ".gbnf": "grammar",
    ".lark": "lark",
    ".regex": "regex",
    ".choice": "choice",
}
_DEFAULT_STYLE = JsonStyle()
_NUMERIC = (":int", ":float", ":timestamp")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


def read_constraint(
    path: Path, kind: str | None = None, style: JsonStyle = _DEFAULT_STYLE
) -> Source:
    """The suffix gives the kind, unless one is named."""
    kind = kind or KINDS.get(path.suffix.lower())
    if kind is None:
        raise LogitgateError(f"{path}: end its name with one of {', '.join(KINDS)}, or give --kind")
    try:
        text = path.read_text(json.detect_encoding(path.read_bytes()))
        if kind == "schema":
            return style.source(_parse_schema(text, path))
    except UnicodeDecodeError as error:
        raise LogitgateError(f"{path}: {error}. Save the file as UTF-8") from error
    except (OSError, ValueError, TypeError, YAMLError) as error:
        raise LogitgateError(f"{path}: {error}") from error
    if kind in ("grammar", "lark"):
        return Gbnf(text) if kind == "grammar" else LarkGrammar(text)
    if kind == "regex":
        return Regex(text.strip("\n"))
    return Choice(tuple(line.strip() for line in text.split("\n") if line.strip()))


class _JsonValues(SafeConstructor):
    """Keeps what authors see: dates and codes such as 007 are text, and a key's last use counts."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        is_text = node.tag.endswith(_NUMERIC) and not _DECIMAL.fullmatch(node.value)
        return node.value if is_text else super().construct_object(node, deep)

    def check_mapping_key(self, *args: Any, **kwargs: Any) -> bool:
        return True


def _parse_schema(text: str, path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml"):
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _JsonValues
        # The round trip turns keys such as 404 into strings.
        text = json.dumps(yaml.load(text), default=str)
    return json.loads(text)
