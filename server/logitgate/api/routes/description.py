"""/openapi.json, in a form that ReDoc can show."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI


class DescribedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            _name_the_formats(super().openapi()["components"]["schemas"])
        return super().openapi()


def _name_the_formats(schemas: dict[str, Any]) -> None:
    """Pydantic spells out a structural tag's `Format` in each format that holds another.

    ReDoc sees a circle only by its name, and so would unfold these until it ran out of memory. A
    named type alias would do too, but would halve how deep a request may nest its formats.
    """
    for union in list(_format_unions(schemas)):
        schemas["Format"] = {key: union.pop(key) for key in ("oneOf", "discriminator")}
        union["$ref"] = "#/components/schemas/Format"


def _format_unions(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and "const_string" in node.get("discriminator", {}).get(
        "mapping", {}
    ):
        yield node
    elif isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from _format_unions(inner)
