"""HTTP/1.1 that limits headers, and declines every offer to switch protocols, such as `h2c`."""

import asyncio
from typing import Any, ClassVar

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from logitgate.api.errors import report
from logitgate.core.metrics import Metrics
from logitgate.errors import HeadersTooLargeError, RequestError, SlowClientError
from logitgate.settings import Limits

_INVALID = "Invalid HTTP request received."
_MAX_PIPELINED = 128
"""uvicorn reads on after each reply, however many requests it has yet to answer."""
_REFUSAL = b"%bcontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"


def http_protocol(limits: Limits, metrics: Metrics) -> type[asyncio.Protocol]:
    """uvicorn takes a class, and gives it no arguments of ours."""
    return type("HttpProtocol", (_HttpProtocol,), {"_limits": limits, "_metrics": metrics})


class _HttpProtocol(HttpToolsProtocol):
    """httptools skips the body of a request with an offer, so it reads the head again without.

    uvicorn's h11 protocol needs no such help, but makes every request and chunk cost more.
    """

    _limits: ClassVar[Limits]
    _metrics: ClassVar[Metrics]
    _held = 0
    """Bytes in a row that were no body's: a head or trailers, which are kept until they end."""
    _deadline: asyncio.TimerHandle | None = None
    """For the next head. While a request is served, the app has deadlines of its own."""
    _served: RequestResponseCycle | None = None

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_deadline()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadline()
        if self.pipeline and self._served:
            self.cycle = self._served  # uvicorn would tell only the last one that waits behind it
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self._feed_within_limit(memoryview(data))
        except HeadersTooLargeError as error:
            self._close(error)
        except (HttpParserError, HttpParserUpgrade):  # a CONNECT still asks to switch
            self.logger.warning(_INVALID)
            self.send_400_response(_INVALID)
        else:
            self._set_deadline()

    def on_headers_complete(self) -> None:
        self._held = 0
        self._clear_deadline()
        if len(self.pipeline) >= _MAX_PIPELINED:
            raise HttpParserError
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._served = cycle
        super()._start_asgi_task(cycle, app)

    def _set_deadline(self) -> None:
        if self._is_idle and self._deadline is None:
            self._deadline = self.loop.call_later(self._limits.client_timeout, self._time_out)

    def _clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None

    def _time_out(self) -> None:
        self._close(SlowClientError.of("headers", self._limits.client_timeout))

    def _close(self, error: RequestError) -> None:
        """Without a word where the client would take it for the reply to another request."""
        if self._held and self._is_idle and not self.transport.is_closing():
            status, reply = report(error, self._metrics)
            body = reply.model_dump_json().encode()
            self.transport.write(_REFUSAL % (STATUS_LINE[status], len(body), body))
        self.transport.close()

    def _feed_within_limit(self, data: memoryview) -> None:
        limit = self._limits.max_header_bytes
        while data:
            piece, data = data[: limit - self._held], data[limit - self._held :]
            self._held += len(piece)
            self._feed(piece)
            if self._held == limit:
                raise HeadersTooLargeError(limit)

    def _feed(self, data: memoryview) -> None:
        while True:
            try:
                return self.parser.feed_data(data)
            except HttpParserUpgrade as pause:
                data = data[pause.args[0] :]
            self._decline_offer()

    def _decline_offer(self) -> None:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        fields = b"".join(b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade")
        # After `Connection: close`, the old parser would read no more.
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        self.parser.feed_data(b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, fields))
