"""What all models of a request have in common."""

import json
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from logitgate.errors import RequestError

StopStrings = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=1024)]],
    Field(max_length=32),
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=str | list[str],
    ),
]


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
    """A whole request. A field that it does not know is refused, unless it can change nothing."""

    model_config = ConfigDict(extra="allow")

    INERT: ClassVar[set[str]] = set()
    NEUTRAL: ClassVar[dict[str, list[Any]]] = {}
    """Fields that change nothing at these values."""
    ADVICE: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _is_real_json(cls, data: Any) -> Any:
        for name, value in data.items() if isinstance(data, dict) else ():
            if not is_real_json([name, value]):
                param = ascii(name)[1:-1]
                message = f"{param} holds a lone surrogate, a non-finite number or deep nesting."
                raise RequestError(message, param=param)
        return data

    @model_validator(mode="after")
    def _nothing_is_dropped(self) -> Self:
        for name, value in (self.model_extra or {}).items():
            if name not in self.INERT and value not in self.NEUTRAL.get(name, ()):
                raise unsupported(name, self.ADVICE.get(name, "/docs lists the fields that are."))
        return self


def is_real_json(value: Any) -> bool:
    """Python's parser lets through what tokenizers and our own replies would choke on."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return False
    return True


def unsupported(param: str, advice: str) -> RequestError:
    message = f"{param} is not supported. {advice}"
    return RequestError(message, param=param, code="unsupported_parameter")
