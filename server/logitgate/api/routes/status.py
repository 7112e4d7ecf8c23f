"""What is served, and how it is doing."""

import time
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from logitgate.api.routes.dependencies import PipelineDep
from logitgate.errors import EngineDownError, UnknownModelError
from logitgate.pipeline import Pipeline

router = APIRouter()

_STARTED = int(time.time())


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = _STARTED
    owned_by: str = "logitgate"
    max_model_len: int


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


@router.get("/v1/models")
async def list_models(pipeline: PipelineDep) -> ModelList:
    return ModelList(data=[_model(pipeline)])


@router.get("/v1/models/{name:path}")
async def retrieve_model(name: str, pipeline: PipelineDep) -> Model:
    if name != pipeline.settings.model_name:
        raise UnknownModelError(name, pipeline.settings.model_name)
    return _model(pipeline)


@router.get("/health")
async def health(pipeline: PipelineDep) -> dict[str, str]:
    """200 while requests can be served, 503 once the engine has stopped."""
    if not pipeline.is_alive:
        raise EngineDownError
    return {"status": "ok"}


@router.get("/metrics", response_class=Response)
async def metrics(pipeline: PipelineDep) -> Response:
    """Prometheus metrics, vLLM's included."""
    return Response(pipeline.metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _model(pipeline: Pipeline) -> Model:
    context_length = pipeline.engine.model.context_length
    return Model(id=pipeline.settings.model_name, max_model_len=context_length)
