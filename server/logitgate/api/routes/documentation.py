"""/docs and /redoc. FastAPI's own would fetch their files from a CDN."""

from pathlib import Path

import fastapi_offline
from fastapi import APIRouter, HTTPException, Request
from fastapi.openapi.docs import (
    get_redoc_html,
    get_swagger_ui_html,
    get_swagger_ui_oauth2_redirect_html,
)
from fastapi.responses import FileResponse, HTMLResponse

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
