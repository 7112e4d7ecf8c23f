"""/openapi.json, /docs and /redoc. FastAPI's own would fetch their files from a CDN."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastapi_offline
from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.openapi.docs import (
    get_redoc_html,
    get_swagger_ui_html,
    get_swagger_ui_oauth2_redirect_html,
)
from fastapi.responses import FileResponse, HTMLResponse

_QUESTION = "Is the sky blue?"
_CHOICE = {"choice": ["yes", "no"]}
_EXAMPLES = {
    "ChatRequest": {"messages": [{"role": "user", "content": _QUESTION}], **_CHOICE},
    "CompletionRequest": {"prompt": f"{_QUESTION} ", **_CHOICE},
    "ResponsesRequest": {"input": _QUESTION, **_CHOICE},
    "MessagesRequest": {"messages": [{"role": "user", "content": _QUESTION}], **_CHOICE},
    "DecisionRequest": {
        "input": "It is a clear day.",
        "questions": [{"type": "predicate", "instructions": _QUESTION}],
    },
    "CheckRequest": _CHOICE,
    "TokenizeRequest": {"prompt": _QUESTION},
    "DetokenizeRequest": {"tokens": [100, 101, 102]},
}
"""Without them, "Try it out" would fill in every field, and so send several constraints at once."""
router = APIRouter(include_in_schema=False)
_FOLDER = Path(fastapi_offline.__file__).with_name("static")
_MEDIA_TYPES = {
    "favicon.png": "image/png",
    "redoc.standalone.js": "text/javascript",
    "swagger-ui-bundle.js": "text/javascript",
    "swagger-ui.css": "text/css",
}
# No other host is allowed. Nothing else stops ReDoc from fetching its logo.
_POLICY = "default-src 'self' 'unsafe-inline' data: blob:"
_METHODS = ["GET", "HEAD"]


class DescribedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            _name_the_formats(schemas := super().openapi()["components"]["schemas"])
            for name, example in _EXAMPLES.items():
                schemas[name]["examples"] = [example]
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
    match node:
        case {"discriminator": {"mapping": {"const_string": _}}}:
            yield node
        case dict() | list():
            for inner in node.values() if isinstance(node, dict) else node:
                yield from _format_unions(inner)


@router.api_route("/docs", methods=_METHODS)
async def swagger_ui(request: Request) -> HTMLResponse:
    root = _root(request)
    page = get_swagger_ui_html(
        openapi_url=root + request.app.openapi_url,
        title=f"{request.app.title} - Swagger UI",
        swagger_js_url=f"{root}/docs/files/swagger-ui-bundle.js",
        swagger_css_url=f"{root}/docs/files/swagger-ui.css",
        swagger_favicon_url=f"{root}/docs/files/favicon.png",
        oauth2_redirect_url=f"{root}/docs/oauth2-redirect",
        swagger_ui_parameters={"validatorUrl": None},
    )
    return _confined(page)


@router.api_route("/docs/oauth2-redirect", methods=_METHODS)
async def swagger_ui_redirect() -> HTMLResponse:
    return get_swagger_ui_oauth2_redirect_html()


@router.api_route("/redoc", methods=_METHODS)
async def redoc(request: Request) -> HTMLResponse:
    root = _root(request)
    page = get_redoc_html(
        openapi_url=root + request.app.openapi_url,
        title=f"{request.app.title} - ReDoc",
        redoc_js_url=f"{root}/docs/files/redoc.standalone.js",
        redoc_favicon_url=f"{root}/docs/files/favicon.png",
        with_google_fonts=False,
    )
    return _confined(page)


@router.api_route("/docs/files/{name}", methods=_METHODS)
async def docs_file(name: str) -> FileResponse:
    if name not in _MEDIA_TYPES:
        raise HTTPException(404)
    return FileResponse(_FOLDER / name, media_type=_MEDIA_TYPES[name])


def _root(request: Request) -> str:
    return str(request.scope.get("root_path", "")).rstrip("/")


def _confined(page: HTMLResponse) -> HTMLResponse:
    page.headers["Content-Security-Policy"] = _POLICY
    return page
