"""A constraint as a command's user has named it."""

from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from logitgate.client.bodies import STYLE_FIELDS, constraint_fields
from logitgate_grammar import Source, dump_source


class Picked(NamedTuple):
    source: Source
    name: str | None = None
    """If the server has it under one. The model is then shown its description."""
    adapter: TypeAdapter[Any] | None = None
    """If it is a class, whose validators can ask for more than a schema says."""

    @property
    def fields(self) -> dict[str, Any]:
        fields = constraint_fields(self.source)
        if self.name is None:
            return fields
        style = {name: fields[name] for name in STYLE_FIELDS if name in fields}
        return style | {"constraint": self.name}

    @property
    def has_quotes(self) -> bool:
        """As far as shows without compiling it."""
        return '"x-quote":true' in dump_source(self.source)

    def objection_to(self, text: str) -> str | None:
        try:
            if self.adapter:
                self.adapter.validate_json(text)
        except ValidationError as error:
            return " ".join(map(_in_words, error.errors()[:5]))
        except Exception as error:  # the user's own code runs here
            return f"The class fails on {text:.200}: {error!r:.200}"
        return None


def _in_words(fault: ErrorDetails) -> str:
    place = ".".join(map(str, fault["loc"])) or "the answer"
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
    return f"The class refuses {place}: {reason.rstrip('.')}."
