"""Writes a JSON Schema for a model to read, in about half the tokens of its JSON.

Structure is drawn as in TypeScript. Every other keyword follows its value in parentheses.
"""

import json
from typing import Any

_DEFINITIONS = ("$defs", "definitions")
_UNSPOKEN = ("$schema", "$id", "$comment", "discriminator", *_DEFINITIONS)
_OF_MAPS = ("additionalProperties", "patternProperties", "propertyNames")


def outline(schema: Any) -> str:
    """Takes any JSON: whether it is a well-formed schema is the compiler's to say."""
    tables = [schema.get(key) for key in _DEFINITIONS] if isinstance(schema, dict) else []
    named = [entry for table in tables if isinstance(table, dict) for entry in table.items()]
    return "\n".join([_value(schema), *(f"{name} = {_value(each, name)}" for name, each in named)])


def _value(schema: Any, name: str = "") -> str:
    if not isinstance(schema, dict):
        return "any" if schema is True else _json(schema)
    rest = {key: value for key, value in schema.items() if key not in _UNSPOKEN}
    if str(rest.get("title", "")).lower() == name.replace("_", " ").lower():
        rest.pop("title", None)  # pydantic makes one of every name
    form = _form(rest)
    if rest.get("x-quote") is True and "string" in (kinds := form.split(" | ")):
        del rest["x-quote"]  # a note for each field would take longer to read than quotes save
        form = " | ".join("quote" if kind == "string" else kind for kind in kinds)
    notes = [str(rest.pop("description"))] if "description" in rest else []
    notes += [f"{keyword} {_json(value)}" for keyword, value in rest.items()]
    return f"{form} ({', '.join(notes)})" if notes else form


def _form(schema: dict[str, Any]) -> str:
    """Takes out of `schema` the keywords that it has drawn."""
    match schema:
        case {"const": value}:
            return _drawn(_json(value), schema, "const", "type")
        case {"enum": [*values]}:
            return _drawn(" | ".join(map(_json, values)), schema, "enum", "type")
        case {"$ref": str(target)}:
            return _drawn(target.rpartition("/")[2].replace("#", "the whole"), schema, "$ref")
        case {"type": ["object" | "array" as kind, "null"]}:
            schema["type"] = kind
            return f"{_form(schema)} | null"
        case {"properties": dict(properties)} if schema.get("type", "object") == "object":
            return _object(properties, schema)
        case {"type": "object"} if "properties" not in schema and schema.keys() & _OF_MAPS:
            return _object({}, schema)
        case {"type": "array", "items": dict(item)} if "prefixItems" not in schema:
            return _drawn(f"[{_value(item)}, ...]", schema, "type", "items")
        case {"anyOf": [*options]}:
            return _drawn(" | ".join(map(_value, options)), schema, "anyOf")
        case {"oneOf": [*options]}:
            return _drawn(" | ".join(map(_value, options)), schema, "oneOf")
        case {"type": [*kinds]}:
            return _drawn(" | ".join(map(str, kinds)), schema, "type")
    return str(schema.pop("type", "any"))


def _object(properties: dict[str, Any], schema: dict[str, Any]) -> str:
    listed = schema.get("required")
    required = set(map(str, listed)) if isinstance(listed, list) else set()
    members = [
        f"{_json(name)}{'' if name in required else '?'}: {_value(value, name)}"
        for name, value in properties.items()
    ]
    if required <= properties.keys():
        schema.pop("required", None)
    if properties and schema.get("additionalProperties") is True:
        del schema["additionalProperties"]
    if entries := _entries(schema):
        members += [*entries, "..."]
    return _drawn(f"{{{', '.join(members)}}}", schema, "type", "properties")


def _entries(schema: dict[str, Any]) -> list[str]:
    """The keys and values of a map. Shown as JSON, a model copies their keywords as keys."""
    patterns = schema.get("patternProperties", {})
    if not isinstance(patterns, dict) or schema.keys().isdisjoint(_OF_MAPS):
        return []
    entries = [({"type": "string", "pattern": key}, value) for key, value in patterns.items()]
    schema.pop("patternProperties", None)
    if (rest := schema.pop("additionalProperties", not patterns)) is not False:
        keys = schema.pop("propertyNames", {})
        is_inline = isinstance(keys, dict) and keys.keys().isdisjoint(("$ref", "anyOf", "oneOf"))
        entries.append(({"type": "string", **keys} if is_inline else keys, rest))
    return [f"{_value(key)}: {_value(value)}" for key, value in entries]


def _drawn(form: str, schema: dict[str, Any], *keywords: str) -> str:
    for keyword in keywords:
        schema.pop(keyword, None)
    return form


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
