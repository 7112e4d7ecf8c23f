"""Reads a JSON Schema from YAML, keeping as text what its author sees as text."""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

_NUMERIC = (":int", ":float", ":timestamp")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_TEXTS = {"$anchor", "$comment", "$id", "description", "format", "pattern", "title"}
_NAMES_BY_NAME = {"dependencies", "dependentRequired"}
_SCHEMAS_BY_NAME = {"$defs", "definitions", "dependentSchemas", "patternProperties", "properties"}
_VALUES = {"const", "default", "enum", "example", "examples"}


def parse_yaml_schema(text: str) -> Any:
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
