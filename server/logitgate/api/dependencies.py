"""What routes are given."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError

from logitgate.errors import RequestError
from logitgate.pipeline.pipeline import Pipeline

_LARGE = 32 << 10
"""In bytes. FastAPI validates on the loop, which a body of many small parts would hold up."""
_MAX_FAULTS = 50_000
"""Pydantic lists all or none, and holds every thread up meanwhile."""


async def _pipeline(request: Request) -> Pipeline:
    pipeline: Pipeline = request.app.state.pipeline
    return pipeline


PipelineDep = Annotated[Pipeline, Depends(_pipeline)]


class _ParsedRequest(Request):
    async def body(self) -> Any:
        return self.state.body

    async def json(self) -> Any:
        return self.state.json


class ParsedRoute(APIRoute):
    """Gives FastAPI the body that `Intake` has read and parsed."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_parsed(request: Request) -> Response:
            if self.body_field and len(request.state.body) > _LARGE:
                model = self.body_field.field_info.annotation
                request.state.json = await asyncio.to_thread(_validated, model, request.state.json)
            return await handle(_ParsedRequest(request.scope, request.receive))

        return handle_parsed


def _validated(model: Any, body: dict[str, Any]) -> Any:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        if (count := error.error_count()) > _MAX_FAULTS:
            message = f"The body has {count:,} faults. Send a part of it to see what they are."
            raise RequestError(message, param=None) from None
        faults = [
            {**each, "loc": ("body", *each["loc"])} for each in error.errors(include_url=False)
        ]
        raise RequestValidationError(faults, body=body) from None
