"""The schema of a class. pydantic's own allows many values that the class then refuses."""

import re
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

_BOUNDS = ("ge", "gt", "le", "lt", "multiple_of")
_REAL = r"[0-9]+(\.[0-9]+)?"


def schema_of(hint: Any) -> Any:
    own = getattr(getattr(hint, "model_json_schema", None), "__func__", None)
    if own not in (None, vars(BaseModel)["model_json_schema"].__func__):
        return hint.model_json_schema()
    return TypeAdapter(hint).json_schema(schema_generator=_AsValidated)


class WithDecimalPatterns(GenerateJsonSchema):
    """By default, a `Decimal` is any string."""

    def get_decimal_pattern(self, schema: Any) -> str:
        return self.build_decimal_pattern(schema)


class _AsValidated(WithDecimalPatterns):
    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        """pydantic says nothing of keys that are not strings, or that miss their pattern."""
        written = super().dict_schema(schema)
        keys = self.generate_inner(schema["keys_schema"]) if "keys_schema" in schema else {}
        if keys.get("type") in ("integer", "number", "boolean"):
            written["propertyNames"] = {"contentSchema": keys}
        return {"additionalProperties": False, **written}

    frozendict_schema = ordered_dict_schema = counter_schema = dict_schema

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        return _zoned(super().datetime_schema(schema), schema)

    def time_schema(self, schema: Any) -> JsonSchemaValue:
        return _zoned(super().time_schema(schema), schema)

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        """pydantic bounds only the number, and counts only the string's digits."""
        written = super().decimal_schema(schema)
        if self.mode != "validation":  # a class's config can ask for that
            return written
        number, string = written["anyOf"]
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        if places is not None:
            _narrow(number, "multipleOf", float(f"1e-{places}"))
        if digits is not None:
            _narrow(number, "exclusiveMaximum", limit := 10 ** (digits - (places or 0)))
            _narrow(number, "exclusiveMinimum", -limit)
        if digits is not None or places is not None:
            string["not"] = {"pattern": "[eE]"}
        return number if any(schema.get(bound) is not None for bound in _BOUNDS) else written

    def url_schema(self, schema: Any) -> JsonSchemaValue:
        """No `minLength` is left, since the compiler knows an `HttpUrl` by its lengths."""
        written = super().url_schema(schema)
        if schemes := schema.get("allowed_schemes"):
            del written["minLength"]
            written["pattern"] = f"^({'|'.join(map(re.escape, schemes))})://"
        return written

    multi_host_url_schema = url_schema

    def complex_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string", "pattern": f"^-?{_REAL}(j|[+-]{_REAL}j)?$"}


def _zoned(written: JsonSchemaValue, schema: Any) -> JsonSchemaValue:
    is_naive = schema.get("tz_constraint") == "naive" and "format" in written
    return written | {"format": f"{written['format']}-local"} if is_naive else written


def _narrow(written: JsonSchemaValue, keyword: str, value: float) -> None:
    if keyword in written:
        written.setdefault("allOf", []).append({keyword: value})
    else:
        written[keyword] = value
