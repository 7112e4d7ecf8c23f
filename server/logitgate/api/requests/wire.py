"""What all models of a request have in common."""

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

    @model_validator(mode="after")
    def _nothing_is_dropped(self) -> Self:
        for name, value in (self.model_extra or {}).items():
            if name not in self.INERT and value not in self.NEUTRAL.get(name, ()):
                advice = self.ADVICE.get(name, "/docs lists the fields that are.")
                message = f"{name} is not supported. {advice}"
                raise RequestError(message, param=name, code="unsupported_parameter")
        return self
