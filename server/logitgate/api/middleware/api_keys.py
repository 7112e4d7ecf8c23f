"""Turns away requests that have no API key, before their bodies are read, and names the tenant."""

import hashlib
import hmac
from collections.abc import Sequence

from starlette.types import ASGIApp, Receive, Scope, Send

from logitgate.errors import ApiKeyError

# A browser cannot send a key for a page, and these tell nothing of the traffic.
_OPEN_PATHS = {"/", "/docs", "/health", "/openapi.json", "/redoc"}
_OPEN_FOLDERS = ("/docs/files/", "/playground/")


class ApiKeys:
    def __init__(self, app: ASGIApp, keys: Sequence[str], public_metrics: bool) -> None:
        self._app = app
        self._digests = [_digest(key.encode()) for key in keys]
        self._open_paths = _OPEN_PATHS | ({"/metrics"} if public_metrics else set())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not self._is_open(scope):
            scope = {**scope, "auth": self._checked_digest(scope)}
        await self._app(scope, receive, send)

    def _is_open(self, scope: Scope) -> bool:
        is_page = scope["path"] in self._open_paths or scope["path"].startswith(_OPEN_FOLDERS)
        return is_page and scope.get("method") in ("GET", "HEAD")

    def _checked_digest(self, scope: Scope) -> bytes:
        """Every key is compared, as a digest, so the time tells neither which nor how long."""
        scheme, _, key = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        given = _digest(key.strip())
        matches = sum(hmac.compare_digest(given, digest) for digest in self._digests)
        if not matches or scheme.lower() != b"bearer":
            raise ApiKeyError
        return given


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
