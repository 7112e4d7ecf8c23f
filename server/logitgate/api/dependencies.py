"""What routes are given."""

from typing import Annotated

from fastapi import Depends, Request

from logitgate.pipeline import Pipeline


async def _pipeline(request: Request) -> Pipeline:
    pipeline: Pipeline = request.app.state.pipeline
    return pipeline


PipelineDep = Annotated[Pipeline, Depends(_pipeline)]
