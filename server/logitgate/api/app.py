"""The FastAPI application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from logitgate.api.anthropic.routes import router as anthropic
from logitgate.api.errors import ErrorBoundary, ErrorReply, install_error_handlers
from logitgate.api.middleware.access_log import REQUEST_ID, AccessLog
from logitgate.api.middleware.api_keys import ApiKeys
from logitgate.api.middleware.intake import Intake
from logitgate.api.openai.routes import router as openai
from logitgate.api.playground import routes as playground
from logitgate.api.routes import composed, constraints, documentation, status, tokens
from logitgate.api.routes.documentation import DescribedApp
from logitgate.pipeline.admission import Admission
from logitgate.pipeline.pipeline import Pipeline


def create_app(pipeline: Pipeline, is_private: bool = False) -> FastAPI:
    """A private app's one caller is the program that started it."""
    keys = pipeline.settings.read_api_keys()
    app = DescribedApp(
        title="logitgate",
        version=version("logitgate"),
        summary="OpenAI-compatible completions whose constrained answers always end valid.",
        docs_url=None,  # routes/documentation.py serves both, without a CDN
        redoc_url=None,
        responses={"4XX": {"model": ErrorReply}, "5XX": {"model": ErrorReply}},
        middleware=_middleware(pipeline, keys),
        # This only tells /docs to ask for a key. The middleware checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if keys else [],
    )
    app.state.pipeline = pipeline
    install_error_handlers(app, pipeline.metrics)
    others = (routes.router for routes in (constraints, tokens, status, playground, documentation))
    for router in (openai, anthropic, *others):
        app.include_router(router)
    if is_private:
        app.include_router(composed.router)
    return app


def _middleware(pipeline: Pipeline, keys: dict[str, str]) -> list[Middleware]:
    """Outermost first, so that even a refusal has its id and its CORS headers."""
    settings, metrics = pipeline.settings, pipeline.metrics
    layers = [Middleware(AccessLog, metrics, settings.access_log)]
    if settings.cors_origins:
        layers.append(_cors(settings.cors_origins))
    layers.append(Middleware(ErrorBoundary, metrics))
    if keys:
        layers.append(Middleware(ApiKeys, keys, settings.public_metrics))
    admission = Admission(settings.max_open_answers, metrics, pipeline.shared)
    return [*layers, Middleware(Intake, settings, admission, pipeline.engine.model)]


def _cors(origins: tuple[str, ...]) -> Middleware:
    return Middleware(
        CORSMiddleware,
        allow_origins=[origin.removesuffix("/") for origin in origins],
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=[REQUEST_ID, "retry-after"],
    )
