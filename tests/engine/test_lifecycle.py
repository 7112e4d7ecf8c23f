"""How a real server ends: when its engine is killed, and on SIGTERM under load."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import openai
import psutil
import pytest

from loadtests.servers import running
from tests.engine.conftest import ENV
from tests.server.helpers import HELLO, Client, wait_until
from tests.server.scripted import MODEL
from tests.server.workers.test_pool import has_ended

pytestmark = [pytest.mark.engine, pytest.mark.extra]

FLAGS = [f"--model={MODEL}", "--max-model-len=8192", "--kv-cache-memory-bytes=1G"]
ENDLESS = {"max_tokens": 8000, "ignore_eos": True}


@contextmanager
def ending_with(status, *flags):
    """A server that must exit within the block, and leave none of its processes behind."""
    with running([*FLAGS, *flags], env=ENV) as server, closing(Client(server.url)) as client:
        children = psutil.Process(server.process.pid).children(recursive=True)
        yield server, client, children
        assert server.process.wait(120) == status
        wait_until(lambda: all(map(has_ended, children)))


def stream(client, **fields):
    create = client.sdk.chat.completions.create
    return create(model=MODEL, messages=HELLO, stream=True, extra_body=fields)


@pytest.mark.slow
def test_a_killed_front_end_ends_the_server():
    with ending_with(1, "--api-server-count=2") as (server, _, children):
        (second,) = (child for child in children if connections_of(child, server.url, "LISTEN"))
        second.kill()


@pytest.mark.parametrize("front_ends", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_killed_engine_fails_requests_and_health_and_ends_the_server(front_ends):
    with (
        ending_with(1, f"--api-server-count={front_ends}") as (_, client, children),
        ThreadPoolExecutor() as pool,
    ):
        whole, chunks = pool.submit(client.chat, **ENDLESS), stream(client, **ENDLESS)
        wait_until(lambda: client.metric("vllm:num_requests_running") == 2)
        (engine,) = (child for child in children if child.name().startswith("VLLM::Engine"))
        engine.kill()
        with pytest.raises(openai.APIError) as caught:
            list(chunks)
        assert caught.value.code == "engine_down"
        assert client.http.get("/health").status_code == 503
        assert (whole.exception().status_code, whole.exception().code) == (503, "engine_down")


def test_sigterm_lets_requests_finish_and_tells_those_that_cannot():
    short = {"regex": "[0-9]{12}"}
    with ending_with(0, "--drain-seconds=20") as (server, client, _):
        finishing = [stream(client, **short) for _ in range(8)]
        endless = stream(client, **ENDLESS)
        server.process.terminate()
        wait_until(lambda: not accepts_connections(server.url))
        for chunks in finishing:
            assert len("".join(chunk.choices[0].delta.content or "" for chunk in chunks)) == 12
        with pytest.raises(openai.APIError) as caught:
            list(endless)
        assert caught.value.code == "shutting_down"


def test_front_ends_share_their_limit_and_metrics_and_drain_together():
    flags = ["--api-server-count=2", "--max-open-answers=4", "--drain-seconds=2"]
    with ending_with(0, *flags) as (server, client, children), ExitStack() as stack:
        (second,) = (child for child in children if connections_of(child, server.url, "LISTEN"))
        streams = []
        for resting in (second, psutil.Process(server.process.pid)):
            resting.suspend()  # so that the other one takes these connections
            own = stack.enter_context(closing(Client(server.url)))
            streams += [stream(own, **ENDLESS) for _ in range(2)]
            resting.resume()
        assert len(connections_of(second, server.url, "ESTABLISHED")) == 2
        with pytest.raises(openai.RateLimitError):
            client.chat()
        assert client.metric("logitgate_open_answers") == 4
        assert client.metric("logitgate_max_open_answers") == 4
        assert client.metric("process_start_time_seconds") > 0
        wait_until(lambda: client.metric("vllm:num_requests_running") == 4)
        server.process.terminate()
        for chunks in streams:
            with pytest.raises(openai.APIError) as caught:
                list(chunks)
            assert caught.value.code == "shutting_down"


def connections_of(process, url, status):
    port = httpx.URL(url).port
    return [c for c in process.net_connections() if (c.laddr.port, c.status) == (port, status)]


def accepts_connections(url):
    try:
        httpx.get(f"{url}/health", trust_env=False)
    except httpx.TransportError:
        return False
    return True
