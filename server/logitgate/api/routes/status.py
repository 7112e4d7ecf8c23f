"""What is served, and how it is doing."""

import time
from importlib import metadata
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from logitgate.api.dependencies import PipelineDep
from logitgate.api.transport import ReplyModel
from logitgate.errors import EngineDownError, EngineStalledError, UnknownModelError
from logitgate.pipeline.pipeline import Pipeline

router = APIRouter()

_STARTED = int(time.time())


class Model(ReplyModel):
    id: str
    """The name to send as a request's `model`."""
    object: Literal["model"] = "model"
    """Tells a model from the API's other objects."""
    created: int = _STARTED
    """When the server started, in seconds since 1970."""
    owned_by: str = "logitgate"
    """Always `logitgate`, whoever made the model."""
    max_model_len: int
    """The context's length: the most tokens of a prompt and its answer together."""
    parent: str | None = None
    """The base model, if this is an adapter."""


class ModelList(ReplyModel):
    object: Literal["list"] = "list"
    """Marks the reply as a list, whose entries are in `data`."""
    data: list[Model]
    """The served model and its LoRA adapters."""


class Version(ReplyModel):
    version: str = metadata.version("logitgate")
    """The release of logitgate that is running."""
    vllm: str | None
    """The release of vLLM that it runs on, or null on another engine."""


@router.get("/v1/models", response_model_exclude_none=True)
async def list_models(pipeline: PipelineDep) -> ModelList:
    """List the served model and its LoRA adapters."""
    return ModelList(data=[_model(name, pipeline) for name in pipeline.settings.model_names])


@router.get("/v1/models/{name:path}", response_model_exclude_none=True)
async def retrieve_model(
    name: Annotated[str, Path(description="An `id` that `/v1/models` lists, slashes and all.")],
    pipeline: PipelineDep,
) -> Model:
    """Get one served model or adapter with its context length, or a 404."""
    if name not in pipeline.settings.model_names:
        raise UnknownModelError(name, pipeline.settings.model_names)
    return _model(name, pipeline)


@router.get("/health")
async def health(pipeline: PipelineDep) -> dict[str, str]:
    """200 while requests can be served, 503 once the engine has stopped or while it is stuck."""
    if not pipeline.is_alive:
        raise EngineDownError
    if pipeline.heartbeat.is_stalled:
        raise EngineStalledError(pipeline.heartbeat.stuck_seconds)
    return {"status": "ok"}


@router.get("/version")
async def version(pipeline: PipelineDep) -> Version:
    """Get the releases of logitgate and of the vLLM that it runs on."""
    return Version(vllm=pipeline.engine.model.vllm_version)


@router.get("/metrics", response_class=Response)
async def metrics(pipeline: PipelineDep) -> Response:
    """Get the metrics in Prometheus's text format, vLLM's included."""
    return Response(pipeline.metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _model(name: str, pipeline: Pipeline) -> Model:
    settings = pipeline.settings
    parent = settings.model_name if name in settings.lora_modules else None
    return Model(id=name, max_model_len=pipeline.engine.model.context_length, parent=parent)
