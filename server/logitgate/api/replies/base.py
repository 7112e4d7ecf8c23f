"""What all models of a reply have in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class ReplyModel(BaseModel):
    """The docstring of each field describes it in /openapi.json."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def optional() -> Any:
    """A field that is left out of a reply while it is None."""
    return Field(None, exclude_if=lambda value: value is None)
