"""Reads what generators write in place of JSON Schema, wherever that has one plain meaning.

The compiler and whatever validates an answer must both read the repaired schema. What would take
a guess is left as it is, for the compiler to refuse.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

from ...pointers import json_pointer
from ..shapes.numbers import digit_blocks
from .dialects import TYPES, Draft, type_names
from .rewriting import HOLDING_LIST, HOLDING_NAMED, HOLDING_ONE, Lowered, Place, Rewriting

_UNSPELLED = {"multipleOf", "not", "allOf", "anyOf", "oneOf", "if", "$ref"}
_UNLIMITED = {"integer": "^(0|-?[1-9][0-9]*)$", "number": r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"}
_KEY_LIMITS: dict[str, Callable[[float], float]] = {
    "minimum": math.ceil,
    "exclusiveMinimum": math.floor,
    "maximum": math.floor,
    "exclusiveMaximum": math.ceil,
}
_LARGEST_LIMIT = 10**20
_PLACES_NAMED = 3
_ABSENT: Any = object()
_COUNTS = [end + name for end in ("min", "max") for name in ("Items", "Length", "Properties")]
_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_NULLABLE = ("nullable", "x-nullable")
_DESCRIBING = {"description", "title", "default", "example", "examples", "deprecated"}
_ON_ANY_TYPE = {
    "$ref", "$dynamicRef", "$recursiveRef", "const", "allOf", "anyOf", "oneOf", "not",
    "if", "then", "else", "discriminator",
}  # fmt: skip
"""With `type` and `enum`, all the keywords that can keep null out, and what belongs beside them."""
_GOOGLE_NAMES = {
    re.sub("[A-Z]", r"_\g<0>", name).lower(): name
    for name in (*_COUNTS, "anyOf", "additionalProperties")
} | {"ref": "$ref"}
_DIGITS = re.compile("0|[1-9][0-9]{0,18}")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,18})?")
Changes = dict[str, Any]
"""New values for some keywords of a subschema. `_ABSENT` removes one."""


def as_strings(schema: Any) -> dict[str, Any] | None:
    """The spellings of the values of `schema`. None if it takes a string, or says too much."""
    if not isinstance(schema, dict) or schema.keys() & _UNSPELLED:
        return None
    match schema:
        case {"enum": [*values]}:
            return _listed(values)
        case {"const": value}:
            return _listed([value])
        case {"type": "boolean"}:
            return _listed([True, False])
        case {"type": "integer" | "number"}:
            return _numbers(schema)
    return None


def _listed(values: list[Any]) -> dict[str, Any] | None:
    is_typed = values and all(isinstance(value, int | float) for value in values)
    return {"enum": [*map(json.dumps, values)]} if is_typed else None


def _numbers(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Only whole numbers are spelled between limits."""
    limits = {key: schema[key] for key in _KEY_LIMITS if key in schema}
    if not limits:
        return {"pattern": _UNLIMITED[schema["type"]]}
    if not all(type(n) in (int, float) and abs(n) <= _LARGEST_LIMIT for n in limits.values()):
        return None
    whole = {key: _KEY_LIMITS[key](limit) for key, limit in limits.items()}
    low = max(whole.get("minimum", -math.inf), whole.get("exclusiveMinimum", -math.inf) + 1)
    high = min(whole.get("maximum", math.inf), whole.get("exclusiveMaximum", math.inf) - 1)
    negative = (f"-{each}" for each in _between(max(-high, 1), -low))
    spellings = [*["0"] * (low <= 0 <= high), *_between(max(low, 1), high), *negative]
    return {"pattern": f"^({'|'.join(spellings)})$"} if spellings else None


def _between(low: float, high: float) -> Iterator[str]:
    """Patterns for the whole numbers from `low`, which is positive, to `high`."""
    for fixed, first, last, fewest, most in digit_blocks(low, high):
        count = f"{{{fewest},}}" if most > fewest else f"{{{fewest}}}"
        yield f"{fixed}[{first}-{last}]" + f"[0-9]{count}" * bool(most)


class Repaired(NamedTuple):
    schema: Any
    warnings: tuple[str, ...]


class _Repair(NamedTuple):
    keywords: Collection[str]
    written_as: type | tuple[type, ...]
    changes: Callable[[Place, str, Any], Changes | None]
    warning: str | None


def repair(schema: Any) -> Repaired:
    """Takes any value, and never changes it. One that needs no repair comes back itself."""
    if schema == []:
        return Repaired({}, (f"{_EMPTY_LIST} (at the root).",))
    if not isinstance(schema, dict):
        return Repaired(schema, ())
    found: dict[str, list[tuple[Place, str]]] = {}
    repaired = Rewriting(schema, partial(_repair_subschema, found)).result()
    return Repaired(repaired, tuple(_warning(*each) for each in found.items()))


def _repair_subschema(found: dict[str, list[tuple[Place, str]]], place: Place) -> None:
    if _is_sound(place):
        return
    for row in _TABLE:
        for keyword in [each for each in place.contents if each in row.keywords]:
            value = place.contents.get(keyword)
            if isinstance(value, row.written_as) and (
                changes := row.changes(place, keyword, value)
            ):
                merged = place.contents | changes
                place.contents = {k: v for k, v in merged.items() if v is not _ABSENT}
                if row.warning:
                    found.setdefault(row.warning, []).append((place, keyword))


def _is_sound(place: Place) -> bool:
    """Quicker than going through the table, and nearly every subschema is."""
    for keyword, value in place.contents.items():
        for row in _ROWS_BY_KEYWORD.get(keyword, ()):
            if isinstance(value, row.written_as) and row.changes(place, keyword, value):
                return False
    return True


def _warning(reading: str, places: list[tuple[Place, str]]) -> str:
    named = [f"{place.pointer + json_pointer(key):.200}" for place, key in places[:_PLACES_NAMED]]
    more = f" and {len(places) - len(named):,} more" if len(places) > len(named) else ""
    return f"{reading} (at {', '.join(named)}{more})."


def _removed(place: Place, keyword: str, value: Any) -> Changes:
    return {keyword: _ABSENT}


def _unset_type(place: Place, keyword: str, value: str | None) -> Changes | None:
    """YAML's `type: null` names a type, so null counts as unset only beside other such nulls."""
    if value is None:
        is_unset = any(place.contents.get(other, _ABSENT) is None for other in _UNSET_BY_NULL)
    else:
        is_unset = value in ("", "TYPE_UNSPECIFIED")
    return {keyword: _ABSENT} if is_unset else None


def _google_name(place: Place, keyword: str, value: Any) -> Changes | None:
    """These are annotations to the standard, so one with an unfit value stays an annotation."""
    name = _GOOGLE_NAMES[keyword]
    if name == "$ref":
        fits = isinstance(value, str) and value.startswith("#/defs/")
    elif name == "anyOf":
        fits = isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)
    elif name == "additionalProperties":
        fits = isinstance(value, bool | dict)
    else:
        fits = value >= 0 if type(value) is int else _is_digits(value)
    return {keyword: _ABSENT, name: value} if fits and name not in place.contents else None


def _empty_object(place: Place, keyword: str, value: list[Any]) -> Changes | None:
    is_tuple = keyword == "items" and "additionalItems" in place.contents
    return None if value or is_tuple else {keyword: {}}


def _empty_subschemas(place: Place, keyword: str, value: Any) -> Changes | None:
    if isinstance(value, list):
        return {keyword: [{} if v == [] else v for v in value]} if [] in value else None
    if [] not in value.values():
        return None
    return {keyword: {name: {} if v == [] else v for name, v in value.items()}}


def _numbered_list(place: Place, keyword: str, value: dict[Any, Any]) -> Changes | None:
    """PHP writes a list with gaps so. An empty `enum` might mean no value, or any."""
    is_list = all(map(_is_digits, value))
    return {keyword: [*value.values()]} if is_list and (value or keyword == "required") else None


def _lower_case_types(place: Place, keyword: str, value: Any) -> Changes | None:
    if value in TYPES:
        return None
    lowered = [*map(_lower_case, value)] if isinstance(value, list) else _lower_case(value)
    return {keyword: lowered} if lowered != value else None


def _lower_case(name: Any) -> Any:
    return name.lower() if isinstance(name, str) and name.lower() in TYPES else name


def _null_type(place: Place, keyword: str, value: list[Any]) -> Changes | None:
    return {keyword: ["null" if v is None else v for v in value]} if None in value else None


def _quoted_count(place: Place, keyword: str, value: str) -> Changes | None:
    return {keyword: int(value)} if _is_digits(value) else None


def _is_digits(value: Any) -> bool:
    return isinstance(value, str) and _DIGITS.fullmatch(value) is not None


def _quoted_limit(place: Place, keyword: str, value: str) -> Changes | None:
    """On a string, a limit of "2030" might be a year."""
    is_plain = _NUMBER.fullmatch(value) and _holds_numbers_only(place.contents)
    return {keyword: json.loads(value)} if is_plain else None


def _quoted_enum(place: Place, keyword: str, value: list[Any]) -> Changes | None:
    """Google's `enum` holds only strings, and `format` says that they stand for numbers."""
    if place.contents.get("format") != "enum" or not _holds_numbers_only(place.contents):
        return None
    are_numbers = value and all(isinstance(v, str) and _NUMBER.fullmatch(v) for v in value)
    return {keyword: [*map(json.loads, value)], "format": _ABSENT} if are_numbers else None


def _holds_numbers_only(contents: dict[str, Any]) -> bool:
    names = [name for name in type_names(contents) if name != "null"]
    return bool(names) and all(name in ("integer", "number") for name in names)


def _typed_keys(place: Place, keyword: str, keys: Any) -> Changes | None:
    """Every key is a string, so by the standard such a map could only be empty."""
    spelled = as_strings(_definition(place, keys))
    return spelled and {keyword: spelled}


def _encoded_keys(place: Place, keyword: str, keys: dict[str, Any]) -> Changes | None:
    is_plain = keys.keys() <= {"contentSchema", "contentMediaType"}
    return _typed_keys(place, keyword, keys.get("contentSchema")) if is_plain else None


def _definition(place: Place, schema: Any) -> Any:
    """What a lone reference into `$defs` names, as pydantic writes for an `IntEnum`."""
    match schema:
        case {"$ref": str(target), **rest} if not rest and target.startswith("#/$defs/"):
            while place.parent and place.parent.base_uri == place.base_uri:
                place = place.parent
            table = place.contents.get("$defs")
            return table.get(target.removeprefix("#/$defs/")) if isinstance(table, dict) else None
    return schema


def _exclusive_flag(place: Place, keyword: str, is_exclusive: bool) -> Changes | None:
    if place.draft is Draft.V4:
        return None
    if not is_exclusive:
        return {keyword: _ABSENT}
    inclusive = keyword.removeprefix("exclusive").lower()
    limit = place.contents.get(inclusive)
    return {keyword: limit, inclusive: _ABSENT} if type(limit) in (int, float) else None


def _required_flag(place: Place, keyword: str, flag: bool) -> Changes | None:
    return {keyword: _ABSENT} if place.keys[-2:-1] == ("properties",) else None


def _flagged_properties(place: Place, keyword: str, members: dict[str, Any]) -> Changes | None:
    listed = place.contents.get("required", [])
    flagged = [k for k, v in members.items() if isinstance(v, dict) and v.get("required") is True]
    if not flagged or not isinstance(listed, list):
        return None
    known = {name for name in listed if isinstance(name, str)}
    return {"required": [*listed, *(name for name in flagged if name not in known)]}


def _nullable(place: Place, keyword: str, is_nullable: bool) -> Changes | None:
    flags = [each for each in _NULLABLE if place.contents.get(each) is True]
    return _with_null(place) | dict.fromkeys(flags, _ABSENT) if is_nullable else None


def _nullable_branch(place: Place, keyword: str, branches: list[Any]) -> Changes | None:
    """OpenAPI ignores what stands beside a `$ref`, so generators put both in an `allOf`."""
    for branch in branches:
        is_nullable = isinstance(branch, dict) and any(branch.get(k) is True for k in _NULLABLE)
        if is_nullable and branch.keys() <= {*_NULLABLE, *_DESCRIBING}:
            return _with_null(place)
    return None


def _with_null(place: Place) -> Changes:
    contents = place.contents
    if "$ref" in contents and place.draft <= Draft.V7:  # what it overrides must stay beside it
        staying = {"$schema", "$defs", "definitions", *_NULLABLE, *_DESCRIBING}
        return _or_null(contents, contents.keys() - staying)
    changes = _or_null(contents, _ON_ANY_TYPE)
    if "type" in contents and "null" not in (names := type_names(contents)):
        changes["type"] = [*names, "null"]
    if isinstance(values := contents.get("enum"), list) and None not in values:
        changes["enum"] = [*values, None]
    return changes


def _or_null(contents: dict[str, Any], keywords: Collection[str]) -> Changes:
    lowered = Lowered({k: v for k, v in contents.items() if k in keywords})
    if not lowered:
        return {}
    return dict.fromkeys(lowered, _ABSENT) | {"anyOf": [lowered, {"type": "null"}]}


_UNSET_BY_NULL = frozenset({
    *HOLDING_ONE, *HOLDING_LIST, *HOLDING_NAMED, *_COUNTS, *_LIMITS, *_NULLABLE, *_GOOGLE_NAMES,
    "$id", "$ref", "$schema", "defs", "dependentRequired", "description", "enum", "example",
    "format", "id", "maxContains", "minContains", "pattern", "property_ordering",
    "propertyOrdering", "required", "title", "uniqueItems",
})  # fmt: skip
_OBJECTS = HOLDING_ONE | HOLDING_NAMED | {"dependentRequired"}
_NULL = type(None)
_UNSET = "A keyword with no value is read as absent"
_EMPTY_LIST = "[] is read as an empty object"
_QUOTED = "A number in quotes is read as that number"

# A row sees what those above it have done.
_TABLE = (
    # Go, Java and pydantic write the fields that were never set.
    _Repair({"type"}, (str, _NULL), _unset_type, _UNSET),
    _Repair(_UNSET_BY_NULL, _NULL, _removed, _UNSET),
    # Google's SDKs write protocol buffers, which quote 64-bit numbers.
    _Repair(_GOOGLE_NAMES, object, _google_name, "Google's name is read as the standard keyword"),
    _Repair({"type"}, (str, list), _lower_case_types, "A type's name is read in lower case"),
    _Repair({"type"}, list, _null_type, 'null among types is read as "null"'),
    _Repair(_COUNTS, str, _quoted_count, _QUOTED),
    _Repair(_LIMITS, str, _quoted_limit, _QUOTED),
    _Repair({"enum"}, list, _quoted_enum, _QUOTED),
    # PHP and Lua have one type for both lists and objects.
    _Repair(_OBJECTS, list, _empty_object, _EMPTY_LIST),
    _Repair(HOLDING_LIST, list, _empty_subschemas, _EMPTY_LIST),
    _Repair(HOLDING_NAMED - {"dependencies"}, dict, _empty_subschemas, _EMPTY_LIST),
    _Repair({"required", "enum"}, dict, _numbered_list, "An object is read as a list"),
    # pydantic and zod give a map's keys the type that they have in the program.
    _Repair({"propertyNames"}, dict, _typed_keys, "A key's type is read as its spelling"),
    _Repair({"propertyNames"}, dict, _encoded_keys, None),  # it only narrows the keys
    # Draft 3 and Swagger's parameters.
    _Repair({"required"}, bool, _required_flag, "'required' is read as a flag for its property"),
    _Repair({"required"}, bool, _removed, "'required' as a flag has no effect outside a property"),
    _Repair({"properties"}, dict, _flagged_properties, None),  # each flag has the warning
    # OpenAPI 3.0 and Swagger.
    _Repair(
        {"exclusiveMinimum", "exclusiveMaximum"},
        bool,
        _exclusive_flag,
        "True or false is read as saying whether the limit beside it is exclusive",
    ),
    _Repair(_NULLABLE, bool, _nullable, "'nullable: true' is read as allowing null"),
    _Repair(_NULLABLE, bool, _removed, "'nullable: false' has no effect"),
    _Repair({"allOf"}, list, _nullable_branch, None),  # the branch has the warning
)
_ROWS_BY_KEYWORD = {
    keyword: tuple(row for row in _TABLE if keyword in row.keywords)
    for keyword in {keyword for row in _TABLE for keyword in row.keywords}
}
