"""Reads a constraint from a file, as editors save it."""

import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from logitgate.compiling.yaml_schemas import parse_yaml_schema
from logitgate.errors import LogitgateError
from logitgate.json_style import JsonStyle
from logitgate_grammar import Choice, Gbnf, Regex, Source, SqlQuery

KINDS = {
    ".json": "schema",
    ".yaml": "schema",
    ".yml": "schema",
    ".gbnf": "grammar",
    ".lark": "lark",
    ".regex": "regex",
    ".choice": "choice",
    ".sql": "sql",
}
_DEFAULT_STYLE = JsonStyle()
_BLANK_LINES = re.compile(r"\A\s*\n")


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
    except OSError as error:
        raise LogitgateError(f"{path}: {error.strerror}") from error
    except (ValueError, TypeError, YAMLError) as error:
        raise LogitgateError(f"{path}: {error}") from error
    if kind in ("grammar", "lark"):
        return Gbnf(text) if kind == "grammar" else style.grammar(text)
    if kind == "sql":
        return SqlQuery(text)
    if kind == "regex":
        return Regex(_trimmed(text))
    return Choice(tuple(line.strip() for line in text.split("\n") if line.strip()))


def _parse_schema(text: str, path: Path) -> Any:
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return parse_yaml_schema(text) if is_yaml else json.loads(text)


def _trimmed(pattern: str) -> str:
    """Without blank lines before it, and without the blanks after it that no backslash keeps."""
    pattern = _BLANK_LINES.sub("", pattern)
    end = len(pattern.rstrip())
    backslashes = end - len(pattern[:end].rstrip("\\"))
    keeps_blank = backslashes % 2 == 1 and not pattern.startswith("\n", end)
    return pattern[: end + keeps_blank]
