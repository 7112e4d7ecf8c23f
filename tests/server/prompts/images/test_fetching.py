"""Every URL that could be fetched here belongs to a server that the test has started."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import sleep
from urllib.parse import unquote

import pytest
from pydantic import ValidationError

from logitgate.errors import ImageError
from logitgate.prompts.images.loader import Fetcher
from logitgate.settings import Settings
from tests.server.pictures import image_part, plain, saved, showing


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        path, _, target = self.path.partition("?")
        if path == "/hang-up":
            return
        self.send_response({"/to": 302, "/loop": 302, "/gone": 404}.get(path, 200))
        self.send_header("location", unquote(target) or "/loop")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(saved(plain("blue")))
            while path in ("/endless", "/drip", "/to"):
                self.wfile.write(b"0" * (1 if path == "/drip" else 1 << 16))
                sleep(0.01)

    def log_message(self, *args):
        pass


@contextmanager
def web_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def listed():
    with web_server() as server:
        yield server


@pytest.fixture
def unlisted():
    with web_server() as server:
        yield server


def asking(*urls):
    return showing(*map(image_part, urls))


def test_nothing_is_fetched_by_default(client, unlisted):
    error = client.refusal(messages=asking(f"http://{unlisted.host}/a.png"))
    assert "allowed_media_domains" in error["message"] and not unlisted.paths


def test_a_listed_hosts_image_takes_its_place(client_with, engine, listed, caplog):
    caplog.set_level("INFO")
    remote = image_part(f"http://{listed.host}/to?/signed.png")
    client_with(allowed_media_domains=listed.host).chat(showing(remote, plain("red")))
    corners = [image.features.getpixel((0, 0)) for image in engine.jobs[-1].images]
    assert corners == [(0, 0, 255), (255, 0, 0)]
    assert listed.paths == ["/to?/signed.png", "/signed.png"] and "signed" not in caplog.text


def test_no_url_leads_off_the_list(client_with, listed, unlisted, tmp_path):
    client = client_with(allowed_media_domains=listed.host)
    plain().save(file := tmp_path / "a.png")
    for url, words in [
        (f"http://{listed.host}/to?http://{unlisted.host}/", f"redirects to {unlisted.host}"),
        (f"http://{listed.host}/to?//{unlisted.host}/", f"redirects to {unlisted.host}"),
        (f"http://{listed.host}/to?{file.as_uri()}", "no http(s) URL"),
        (f"http://{listed.host}@{unlisted.host}/", f"is on {unlisted.host}"),
        (file.as_uri(), "reads no files"),
    ]:
        assert words in client.refusal(messages=asking(url))["message"]
    listed.paths.clear()
    client.refusal(messages=asking(f"http://{listed.host}/", f"http://{unlisted.host}/"))
    assert not listed.paths and not unlisted.paths


@pytest.mark.parametrize(
    ("path", "limit", "words"),
    [
        ("/gone", {}, "404"),
        ("/hang-up", {}, "could not be fetched"),
        ("/loop", {}, "more than 5 times"),
        ("/endless", {"max_image_bytes": 100_000}, "max_image_bytes"),
        ("/drip", {"image_fetch_timeout": 0.3}, "image_fetch_timeout"),
    ],
)
def test_a_failed_fetch_is_the_callers_to_mend(client_with, listed, path, limit, words):
    client = client_with(allowed_media_domains=listed.host, **limit)
    error = client.refusal(messages=asking(f"http://{listed.host}{path}"))
    assert error["param"] == "messages[0].content[0].image_url.url" and words in error["message"]


@pytest.mark.parametrize(
    ("host", "allowed", "refused"),
    [
        ("Img.test", ["http://img.test:81", "https://IMG.test"], ["http://a.img.test"]),
        (["a.test,img.test"], ["http://img.test"], []),
        ("img.test", [], ["http://img.test.b.test", "http://aimg.test", "ftp://img.test"]),
        ("*.img.test", ["http://a.b.img.test"], ["http://img.test", "http://aimg.test"]),
        ("img.test:443", ["https://img.test"], ["http://img.test", "https://img.test:444"]),
        ("[::1]:81", ["http://[::1]:81"], ["http://[::2]:81", "http://1:81"]),
    ],
)
def test_what_an_entry_allows(host, allowed, refused):
    """This only reads the URLs."""
    fetcher = Fetcher(Settings(model="m", allowed_media_domains=host).allowed_media_domains)
    for url in allowed:
        fetcher.check(url, "field")
    for url in refused:
        with pytest.raises(ImageError):
            fetcher.check(url, "field")


@pytest.mark.parametrize("entry", ["*", "https://img.test", "img.test/photos", "*img.test"])
def test_an_entry_is_a_host(entry):
    with pytest.raises(ValidationError, match="HOST:PORT"):
        Settings(model="m", allowed_media_domains=entry)
