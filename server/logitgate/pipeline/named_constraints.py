"""Constraints kept in files, as editors save them, which a request can ask for by name."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from logitgate.core.generation import JsonStyle
from logitgate.errors import LogitgateError, StartupError
from logitgate.pipeline.yaml_schemas import parse_yaml_schema
from logitgate_grammar import Choice, Gbnf, JsonSchema, LarkGrammar, Regex, Source, SqlQuery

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


@dataclass(frozen=True)
class NamedConstraint:
    path: Path
    source: Source

    @property
    def kind(self) -> str:
        return KINDS[self.path.suffix.lower()]

    @property
    def definition(self) -> Any:
        return getattr(self.source, fields(self.source)[0].name)

    @property
    def description(self) -> str | None:
        """A schema's `description`, or the comment on the first line of a grammar or of SQL."""
        if isinstance(self.source, Gbnf | LarkGrammar | SqlQuery):
            comment = re.match(r"\s*(?:#+|//+|--+)(.*)", self.definition)
            return comment[1].strip() if comment else None
        schema = self.source.schema if isinstance(self.source, JsonSchema) else None
        found = schema.get("description") if isinstance(schema, dict) else None
        return found if isinstance(found, str) else None


def load_named_constraints(folders: Sequence[Path], style: JsonStyle) -> dict[str, NamedConstraint]:
    """A file's stem is its name. Later folders override earlier ones. Raises StartupError."""
    try:
        return {
            name: NamedConstraint(path, read_constraint(path, style=style))
            for folder in folders
            for name, path in _files(folder).items()
        }
    except (LogitgateError, OSError) as error:
        raise StartupError(f"cannot load the named constraints: {error}") from error


def _files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        is_constraint = path.suffix.lower() in KINDS and not path.name.startswith(".")
        if is_constraint and files.setdefault(path.stem, path) != path:
            raise LogitgateError(f"{files[path.stem]} and {path} have the same name")
    return files
