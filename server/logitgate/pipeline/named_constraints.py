"""Constraints kept in files, as editors save them, which a request can ask for by name."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from logitgate.core.generation import JsonStyle
from logitgate.errors import LogitgateError, StartupError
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
_NUMERIC = (":int", ":float", ":timestamp")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_TEXTS = {"$anchor", "$comment", "$id", "description", "format", "pattern", "title"}
_NAMES_BY_NAME = {"dependencies", "dependentRequired"}
_SCHEMAS_BY_NAME = {"$defs", "definitions", "dependentSchemas", "patternProperties", "properties"}
_VALUES = {"const", "default", "enum", "example", "examples"}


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


def parse_yaml_schema(text: str) -> Any:
    """Reads a JSON Schema from YAML, keeping as text what its author sees as text."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _JsonValues
    return json.loads(json.dumps(yaml.load(text), default=str))


class _JsonValues(SafeConstructor):
    """Keys, dates and codes such as 007 are text, and a key's last use counts."""

    def construct_document(self, node: Any) -> Any:
        seen: set[int] = set()  # an alias can lead back to its anchor
        schemas = [node]
        while schemas:
            if id(schema := schemas.pop()) not in seen:
                seen.add(id(schema))
                _keep_text(schema)
                schemas += _subschemas(schema)
        return super().construct_document(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        self.flatten_mapping(node)
        for key, _ in node.value:
            _as_text(key)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        is_text = node.tag.endswith(_NUMERIC) and not _DECIMAL.fullmatch(node.value)
        return node.value if is_text else super().construct_object(node, deep)

    def check_mapping_key(self, *args: Any, **kwargs: Any) -> bool:
        return True


def _keep_text(schema: Node) -> None:
    """Where a keyword takes only text, `null`, `true` and `404` are that text."""
    keywords = _members(schema)
    types = _scalars(keywords.get("type"))
    for name in filter(_is_null, types):
        name.value = name.value and "null"  # however it was spelt, unless it was left out
    texts = [*types, *_items(keywords.get("required"))]
    texts += [keywords[keyword] for keyword in _TEXTS & keywords.keys()]
    for keyword in _NAMES_BY_NAME:
        for names in _members(keywords.get(keyword)).values():
            texts += _items(names)
    if {name.value for name in types} - {"null"} == {"string"}:
        values = [*_items(keywords.get("enum")), *filter(None, [keywords.get("const")])]
        texts += [value for value in values if not _is_null(value)]
    for text in texts:
        _as_text(text)


def _subschemas(schema: Node) -> list[Node]:
    """Those under unknown keywords too, since a `$ref` can point anywhere."""
    found = _items(schema)
    for keyword, value in _members(schema).items():
        if keyword in _SCHEMAS_BY_NAME | _NAMES_BY_NAME:
            found += _members(value).values()
        elif keyword not in _VALUES:
            found.append(value)
    return found


def _members(node: Node | None) -> dict[str, Node]:
    pairs = node.value if isinstance(node, MappingNode) else []
    return {key.value: value for key, value in pairs if isinstance(key, ScalarNode)}


def _items(node: Node | None) -> list[Node]:
    return [*node.value] if isinstance(node, SequenceNode) else []


def _scalars(node: Node | None) -> list[Node]:
    return [each for each in (node, *_items(node)) if isinstance(each, ScalarNode)]


def _is_null(node: Node) -> bool:
    return str(node.tag).endswith(":null")


def _as_text(node: Node) -> None:
    if isinstance(node, ScalarNode) and node.value:
        node.tag = "tag:yaml.org,2002:str"
