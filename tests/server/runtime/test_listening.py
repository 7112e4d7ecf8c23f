"""TLS, and a path that a proxy strips."""

import asyncio
import socket
import ssl
import subprocess

import httpx
import pytest

from logitgate.errors import StartupError
from logitgate.pipeline.pipeline import Pipeline
from logitgate.runtime import server
from logitgate.settings import Settings
from tests.server.scripted import MODEL


@pytest.fixture
def files(tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    return {"ssl_certfile": tmp_path / "cert.pem", "ssl_keyfile": tmp_path / "key.pem"}


def test_it_serves_https_under_a_root_path(engine, prompter, files, monkeypatch, capsys):
    monkeypatch.setattr(server, "_keep_the_loop_lively", lambda: None)
    settings = Settings(model=MODEL, api_keys="k", root_path="/llm/", **files)
    server.check_tls(settings)

    async def ask(listener):
        pipeline = Pipeline(settings, engine, prompter)
        serving = asyncio.create_task(server.listen(pipeline, listener))
        context = ssl.create_default_context(cafile=files["ssl_certfile"])
        url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        async with httpx.AsyncClient(
            base_url=url, verify=context, trust_env=False, timeout=120
        ) as http:
            replies = await http.get("/docs"), await http.post("/v1/messages", json={})
        pipeline.shared.add("draining")
        await serving
        return replies

    with socket.create_server(("127.0.0.1", 0)) as listener:
        page, refusal = asyncio.run(ask(listener))
    assert "/llm/openapi.json" in page.text and "https://" in capsys.readouterr().out
    assert (refusal.status_code, refusal.json()["type"]) == (401, "error")


def test_a_bad_file_is_named_at_once(files):
    with pytest.raises(StartupError, match="needs --ssl-certfile"):
        server.check_tls(Settings(model=MODEL, ssl_keyfile=files["ssl_keyfile"]))
    with pytest.raises(StartupError, match="certificate and key"):
        server.check_tls(Settings(model=MODEL, ssl_certfile=files["ssl_certfile"]))


def test_a_clients_certificate_needs_an_authority(files):
    with pytest.raises(StartupError, match="needs --ssl-ca-certs"):
        server.check_tls(Settings(model=MODEL, ssl_cert_reqs=2, **files))
    authority = str(files["ssl_certfile"])
    server.check_tls(Settings(model=MODEL, ssl_cert_reqs=2, ssl_ca_certs=authority, **files))
