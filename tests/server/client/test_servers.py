"""What a caller does about servers that are full, failing or gone."""

import asyncio
import socket
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from logitgate.client import servers
from logitgate.client.servers import Servers
from logitgate.errors import ReplyError, UnreachableError


@pytest.fixture(autouse=True)
def short_rests(monkeypatch):
    monkeypatch.setattr(servers, "_REST_SECONDS", 0.01)


@pytest.fixture
def mock():
    """Starts a server that gives these statuses, and then 200. None drops the connection."""

    def mock(*statuses, retry_after="0"):
        times = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                times.append(time.monotonic())
                if status := [*statuses, 200][min(len(times) - 1, len(statuses))]:
                    self.send_response(status)
                    self.send_header("retry-after", retry_after)
                    self.end_headers()
                    self.wfile.write(body if status == 200 else b"<html>")

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", times

    with ExitStack() as stack:
        yield mock


@pytest.fixture
def closed_url():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def post(*urls, count=1, **options):
    async def post_all():
        async with Servers(urls, 2, **options) as pool:
            return await asyncio.gather(*(pool.post("/", {"n": n}) for n in range(count)))

    return asyncio.run(post_all())


def test_a_429_is_not_sent_again_before_its_time(mock):
    url, times = mock(429, retry_after="0.3")
    assert post(url) == [{"n": 0}]
    assert times[1] - times[0] >= 0.3


def test_a_full_or_restarting_server_uses_up_no_tries(mock):
    url, times = mock(*[429, 503] * 4, None, 500)
    assert post(url) == [{"n": 0}] and len(times) == 11


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (502, 3), (None, 3), (400, 1)])
def test_a_request_that_keeps_failing_is_given_up(mock, status, tries):
    url, times = mock(*[status] * 9)
    with pytest.raises(ReplyError) as caught:
        post(url)
    assert len(times) == tries and caught.value.is_about_one_prompt == (status != 400)


def test_one_server_takes_over_from_another_that_is_down(mock, closed_url):
    assert post(closed_url, mock()[0], count=20, patience=0) == [{"n": n} for n in range(20)]


def test_a_proxy_for_a_server_that_is_down_uses_up_no_tries(mock):
    slow = mock(*[429] * 8, retry_after="0.1")[0]
    assert post(mock(*[502] * 999)[0], slow, count=4) == [{"n": n} for n in range(4)]


def test_it_stops_when_all_servers_stay_down(mock, closed_url):
    with pytest.raises(UnreachableError, match="is down"):
        post(closed_url, mock(*[503] * 999)[0], patience=0.1)
