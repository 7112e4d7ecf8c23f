"""What all models of a request have in common."""

import json
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    GetCoreSchemaHandler,
    StrictBool,
    Tag,
    model_validator,
)

from logitgate.api.openai.requests.other_fields import Unsupported
from logitgate.errors import RequestError
from logitgate.settings import MAX_VALUES

StopStrings = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=1024)]],
    Field(max_length=32),
    BeforeValidator(
        lambda value: [] if value in ("", [""]) else [value] if isinstance(value, str) else value,
        json_schema_input_type=str | list[str],
    ),
]


def has_more_values(text: bytes, limit: int) -> bool:
    """Counts the values of JSON in a small part of the time and memory that parsing takes."""
    if len(text) <= limit:
        return False
    if (encoding := json.detect_encoding(text)) != "utf-8":
        text = text.decode(encoding, "replace").encode()
    text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    if text.count(b'"') > 4 * limit:  # a value and its key have at most four
        return True
    bare = b"0".join(text.split(b'"')[::2]).translate(None, b" \t\r\n")
    filled = bare.count(b"[") + bare.count(b"{") - bare.count(b"[]") - bare.count(b"{}")
    return 1 + filled + bare.count(b",") > limit


def _from_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if has_more_values(value.encode(), MAX_VALUES):
        raise ValueError(f"the text has more than {MAX_VALUES:,} values")
    try:
        parsed = json.loads(value)
        json.dumps(parsed, ensure_ascii=False, allow_nan=False).encode()  # as for a whole body
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the text is no JSON ({error})") from error
    return parsed


Schema = Annotated[dict[str, Any] | StrictBool, BeforeValidator(lambda v: {} if v == [] else v)]
"""PHP writes an empty object as a list."""
SchemaOrText = Annotated[Schema, BeforeValidator(_from_text, json_schema_input_type=Schema | str)]
OR_TEXT = BeforeValidator(_from_text)
"""For a field whose JSON may come inside a string."""
BLANK_IS_ABSENT = BeforeValidator(lambda v: None if isinstance(v, str) and not v.strip() else v)


@dataclass(frozen=True)
class ByType:
    """Marks a union that goes by its members' literal `type`, and reports only one's faults."""

    otherwise: Callable[[Any], type] | None = None
    """Gives the member for any other type. By default that is the last one."""

    def __get_pydantic_core_schema__(self, union: Any, handler: GetCoreSchemaHandler) -> Any:
        members = get_args(union)
        fields = {member: member.model_fields.get("type") for member in members}
        known = {
            kind: m for m, field in fields.items() if field for kind in get_args(field.annotation)
        }
        tags = {member: f"a {member.__name__}" for member in members}  # unlike any field's name

        def tag(value: Any) -> str:
            kind = value.get("type") if isinstance(value, dict) else getattr(value, "type", None)
            other = self.otherwise(kind) if self.otherwise else members[-1]
            return tags[known.get(str(kind), other)]

        tagged = reduce(or_, (Annotated[member, Tag(tags[member])] for member in members))
        return handler.generate_schema(Annotated[tagged, Discriminator(tag)])


class WireModel(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {name: value for name, value in data.items() if value is not None}
        return data


class ClosedModel(WireModel):
    model_config = ConfigDict(extra="forbid")


class Body(WireModel):
    """It refuses a field that it does not know, unless that can change nothing."""

    model_config = ConfigDict(extra="allow")

    NO_EFFECT: ClassVar[Set[str]] = frozenset()
    REFUSED: ClassVar[Mapping[str, Unsupported]] = {}
    PLACE: ClassVar[str] = ""
    """What comes before the names of its fields, if it is not a whole request."""

    @classmethod
    @cache
    def honoured(cls) -> dict[str, str]:
        """Each name that it reads, with the attribute that holds the value."""
        names: dict[str, str] = {}
        for attribute, field in cls.model_fields.items():
            alias = field.validation_alias or attribute
            choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
            names |= dict.fromkeys(map(str, choices), attribute)
        return names

    @model_validator(mode="after")
    def _nothing_is_dropped(self) -> Self:
        for name, value in (self.model_extra or {}).items():
            if name not in self.NO_EFFECT and (objection := self._objection(name, value)):
                param = self.PLACE + name[:80]
                message = f"{param} {objection}".rstrip()
                raise RequestError(message, param=param, code="unsupported_parameter")
        return self

    def _objection(self, name: str, value: Any) -> str | None:
        if attribute := self.honoured().get(name):  # it came under two of its names
            is_same = value == getattr(self, attribute)
            return None if is_same else f"and {attribute} mean the same, and must not differ."
        if refusal := self.REFUSED.get(name):
            return None if value in refusal.neutral else f"is not supported. {refusal.advice}"
        known = [*self.honoured(), *self.NO_EFFECT]
        if meant := get_close_matches(name[:80].lower(), known, 1, cutoff=0.75):
            return f"is not supported. Did you mean {meant[0]}?"
        return "is not supported. /docs lists the fields that are."
