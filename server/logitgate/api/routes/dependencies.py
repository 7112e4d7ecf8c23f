"""What routes are given."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute

from logitgate.pipeline import Pipeline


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
            return await handle(_ParsedRequest(request.scope, request.receive))

        return handle_parsed
