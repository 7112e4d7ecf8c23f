"""Turns away requests that have no API key, before their bodies are read, and names the tenant."""

import hashlib
import hmac
from collections.abc import Mapping
from itertools import product

from starlette.types import ASGIApp, Receive, Scope, Send

from logitgate.api.errors import route_path
from logitgate.core import logs
from logitgate.errors import ApiKeyError

# A browser cannot send a key for a page, and these tell nothing of the traffic.
_OPEN_PATHS = {"/", "/docs", "/health", "/openapi.json", "/redoc"}
_OPEN_FOLDERS = ("/docs/files/", "/playground/")


class ApiKeys:
    def __init__(self, app: ASGIApp, keys: Mapping[str, str], public_metrics: bool) -> None:
        self._app = app
        self._names = {_digest(key.encode()): name for key, name in keys.items()}
        self._open_paths = _OPEN_PATHS | ({"/metrics"} if public_metrics else set())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not self._is_open(scope):
            scope = {**scope, "auth": self._checked_digest(scope)}
        await self._app(scope, receive, send)

    def _is_open(self, scope: Scope) -> bool:
        path = route_path(scope)
        is_page = path in self._open_paths or path.startswith(_OPEN_FOLDERS)
        return is_page and scope.get("method") in ("GET", "HEAD")

    def _checked_digest(self, scope: Scope) -> bytes:
        """Every key is compared, as a digest, so the time tells neither which nor how long."""
        headers = dict(scope["headers"])
        scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
        given = [bearer * (scheme.lower() == b"bearer"), headers.get(b"x-api-key", b"")]
        pairs = product([_digest(key.strip()) for key in given], self._names)
        if not (
            matches := [known for digest, known in pairs if hmac.compare_digest(digest, known)]
        ):
            raise ApiKeyError
        logs.note(key=self._names[matches[0]])
        return matches[0]


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
