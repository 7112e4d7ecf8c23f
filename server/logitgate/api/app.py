"""The FastAPI application."""

from fastapi import FastAPI

from logitgate import __version__
from logitgate.api.errors import ErrorReply, install_error_handlers
from logitgate.api.routes import ROUTERS
from logitgate.pipeline import Pipeline


def create_app(pipeline: Pipeline) -> FastAPI:
    app = FastAPI(
        title="logitgate",
        version=__version__,
        summary="OpenAI-compatible completions whose constrained answers always end valid.",
        responses={"4XX": {"model": ErrorReply}, "5XX": {"model": ErrorReply}},
    )
    app.state.pipeline = pipeline
    install_error_handlers(app, pipeline.metrics)
    for router in ROUTERS:
        app.include_router(router)
    return app
