"""Headers have limits, and a request that offers to switch protocols is served as if it had not."""

import asyncio
import http.client
import json
import os
import select
import shutil
import socket
import subprocess
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock

import pytest
import uvicorn
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request
from starlette.responses import Response
from uvicorn.server import ServerState

from logitgate.core.metrics import Metrics
from logitgate.runtime.http_protocol import http_protocol
from logitgate.settings import Limits
from tests.server.helpers import HELLO, wait_until

H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
OFFERS = [
    H2C,
    b"UPGRADE: websocket\r\nconnection: keep-alive, upgrade\r\n",
    b"Connection: Upgrade\r\nUpgrade: h2c\r\nUpgrade: TLS/1.2\r\n",
    b"Upgrade: h2c\r\n",
]
QUESTION = json.dumps({"messages": HELLO, "choice": ["yes"]}).encode()
JAVA_EXAMPLE = Path(__file__).parents[3] / "examples/clients/JdkClient.java"


def head(fields, target=b"/v1/chat/completions", version=b"1.1"):
    return b"POST %b HTTP/%b\r\nHost: test\r\n%b\r\n" % (target, version, fields)


def length(body):
    return b"Content-Type: application/json\r\nContent-Length: %d\r\n" % len(body)


@st.composite
def exchanges(draw):
    """A request's bytes, and the target and body that the application should get."""
    target = draw(st.sampled_from([b"/", b"/a%20b", b"/a?b=c"]))
    offer = draw(st.sampled_from([b"", *OFFERS]))
    pieces = draw(st.lists(st.binary(min_size=1) | st.just(head(H2C)), max_size=3))
    body = b"".join(pieces)
    if draw(st.booleans()):
        return head(offer + length(body), target) + body, (target, body)
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    return head(offer + b"Transfer-Encoding: chunked\r\n", target) + chunks, (target, body)


async def requests_read_from(packets):
    read = []

    async def app(scope, receive, send):
        target = b"?".join(filter(None, [scope["raw_path"], scope["query_string"]]))
        read.append((target, await Request(scope, receive).body()))
        await Response()(scope, receive, send)

    state = ServerState()
    protocol = http_protocol(Limits(), Metrics())(
        uvicorn.Config(app, log_config=None, ws="none"), state, {}
    )
    protocol.connection_made(Mock(get_extra_info={}.get, is_closing=lambda: False))
    for packet in packets:
        protocol.data_received(packet)
        await asyncio.sleep(0)
    async with asyncio.timeout(30):
        while state.tasks:
            await asyncio.wait(state.tasks)
    return read


@given(st.lists(exchanges(), min_size=1, max_size=4), st.data())
def test_pipelined_requests_arrive_whole_however_they_are_split(sent, data):
    wire = b"".join(request for request, _ in sent)
    cuts = data.draw(st.sets(st.integers(1, len(wire) - 1)) | st.just(range(1, len(wire))))
    packets = [wire[start:end] for start, end in pairwise([0, *sorted(cuts), len(wire)])]
    assert asyncio.run(requests_read_from(packets)) == [meant for _, meant in sent]


@pytest.fixture
def url(client_with):
    return client_with(client_timeout=2).http.base_url


@pytest.fixture
def connection(url):
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        yield connection


def reply_on(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, reply.read()


def answer_on(connection):
    status, body = reply_on(connection)
    assert status == 200, body
    return json.loads(body)["choices"][0]["message"]["content"]


def test_any_request_on_a_connection_may_make_an_offer(connection, caplog):
    caplog.set_level("WARNING", "uvicorn.error")
    for offer in [b"", *OFFERS, b""]:
        connection.sendall(head(offer + length(QUESTION)) + QUESTION)
        assert answer_on(connection) == "yes"
    assert not [record for record in caplog.records if record.name == "uvicorn.error"]


@pytest.mark.parametrize(("field", "version"), [(b"Connection: close\r\n", b"1.1"), (b"", b"1.0")])
def test_a_connection_s_last_request_may_make_an_offer(connection, field, version):
    connection.sendall(head(field + H2C + length(QUESTION), version=version) + QUESTION + b"junk")
    assert answer_on(connection) == "yes"
    assert connection.recv(1) == b""


def test_a_large_body_follows_100_continue(connection):
    body = QUESTION + b" " * 500_000
    connection.sendall(head(H2C + b"Expect: 100-continue\r\n" + length(body)))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(body)
    assert answer_on(connection) == "yes"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (head(H2C + length(QUESTION)) + QUESTION[:5], 408),
        (head(H2C + b"Content-Length: 999999999\r\n"), 413),
        (head(H2C + b"Transfer-Encoding: chunked\r\n") + b"no size\r\n", 400),
        (head(H2C + b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n") + b"0\r\n\r\n", 400),
        (b"CONNECT test:80 HTTP/1.1\r\nHost: test\r\n\r\n", 400),
    ],
    ids=["slow", "large", "bad chunk", "two lengths", "tunnel"],
)
def test_an_offer_gets_round_no_check(connection, sent, status):
    connection.sendall(sent)
    assert reply_on(connection)[0] == status


def padded(size):
    fields = length(QUESTION) + b"X-Pad: %b\r\n"
    return head(fields % (b"a" * (size - len(head(fields % b"")))))


def test_each_request_on_a_connection_has_the_whole_limit_on_headers(connection):
    for _ in range(2):
        connection.sendall(padded(64 << 10) + QUESTION)
        assert answer_on(connection) == "yes"
    connection.sendall(padded((64 << 10) + 1))
    status, body = reply_on(connection)
    assert (status, json.loads(body)["error"]["code"]) == (431, "headers_too_large")


@pytest.mark.parametrize(
    ("start", "endless"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nX-Pad: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"a: b\r\n"),
        (head(b"Transfer-Encoding: chunked\r\n") + b"0\r\n", b"a: b\r\n"),
        (b"", b"GET /nowhere HTTP/1.1\r\n\r\n"),
    ],
    ids=["URL", "one header", "many headers", "trailers", "pipelined requests"],
)
def test_what_is_no_body_cannot_pile_up(client, start, endless):
    url = client.http.base_url
    with (
        socket.create_connection((url.host, url.port), timeout=30) as connection,
        pytest.raises(ConnectionError),
    ):
        connection.sendall(start + endless * ((32 << 20) // len(endless)))
    assert client.http.get("/health").is_success


def test_headers_that_trickle_in_time_out(connection):
    connection.sendall(head(length(QUESTION)) + QUESTION)
    assert answer_on(connection) == "yes"
    connection.sendall(b"GET / HTTP/1.1\r\n")
    for _ in range(300):
        if select.select([connection], [], [], 0.2)[0]:
            break
        connection.sendall(b"a: b\r\n")
    status, body = reply_on(connection)
    assert (status, "client_timeout" in json.loads(body)["error"]["message"]) == (408, True)


def test_a_silent_connection_is_closed(connection):
    assert connection.recv(1) == b""


def test_so_is_one_whose_refused_request_never_ends(connection):
    connection.sendall(head(b"Content-Length: 9\r\n", b"/nowhere"))
    assert reply_on(connection)[0] == 404
    connection.sendall(b"a")
    assert connection.recv(1) == b""


def test_a_client_that_leaves_is_noticed_with_a_request_in_the_pipeline(connection, engine):
    engine.script, engine.stalls = "one two three", True
    body = json.dumps({"messages": HELLO}).encode()
    connection.sendall(2 * (head(length(body)) + body))
    wait_until(lambda: engine.running)
    connection.close()
    wait_until(lambda: not engine.running)
    assert len(engine.jobs) == 1


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
def test_the_jdk_s_client(url, engine):
    engine.script = "Paris is the capital."
    env = os.environ | {"OPENAI_BASE_URL": str(url.join("/v1"))}
    result = subprocess.run(["java", JAVA_EXAMPLE], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [engine.script, engine.script, "Paris"]
