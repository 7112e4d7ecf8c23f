"""Starts logitgate and stock vLLM with the same model, dtype, threads and engine settings.

As a command, it runs the stock server alone, and takes the flags of `logitgate serve`:

    python -m loadtests.servers --port 8001
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx

from logitgate.cli.serve import add_settings, read_settings
from logitgate.engine import hardware

START_SECONDS = 900


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]


def our_command(flags: Sequence[str]) -> list[str]:
    return [sys.executable, "-m", "logitgate", "serve", *flags]


def stock_command(flags: Sequence[str]) -> list[str]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_settings(parser)
    args, engine_flags = parser.parse_known_args(flags)
    settings = read_settings(args)
    return [
        *(sys.executable, "-m", "vllm.entrypoints.openai.api_server"),
        *(f"--model={settings.model}", "--host=127.0.0.1", f"--port={settings.port}"),
        *settings.engine_flags,
        *engine_flags,
    ]


@contextmanager
def running(
    flags: Sequence[str], *, stock: bool = False, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """A healthy server on a free port. Its output is shown only if something fails."""
    port = _free_port()
    command = (stock_command if stock else our_command)([*flags, f"--port={port}"])
    variables = {**os.environ, **(hardware.environment() if stock else {}), **(env or {})}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command, env=variables, stdout=log, stderr=log, start_new_session=True
        )
        try:
            server = Server(f"http://127.0.0.1:{port}", process)
            _wait_until_healthy(server)
            yield server
        except Exception:
            log.seek(0)
            print(log.read()[-8000:], file=sys.stderr)
            raise
        finally:
            _stop(process)


@contextmanager
def both(urls: Sequence[str] | None, flags: Sequence[str]) -> Iterator[dict[str, str]]:
    """Base URLs by name: those given, or else those of two new servers."""
    if urls:
        yield dict(zip(("logitgate", "vllm"), urls, strict=True))
        return
    print("Starting logitgate and stock vLLM ...", file=sys.stderr)
    with running(flags) as ours, running(flags, stock=True) as stock:
        yield {"logitgate": ours.url, "vllm": stock.url}


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, epilog="Other flags go to both servers.", allow_abbrev=False
    )
    parser.add_argument(
        "--ports",
        nargs=2,
        dest="urls",
        type=lambda port: f"http://127.0.0.1:{int(port)}",
        metavar=("OURS", "STOCK"),
        help="use servers that already run on these local ports",
    )
    return parser


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _wait_until_healthy(server: Server) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{server.url}/health", trust_env=False).is_success:
                return
        time.sleep(0.5)
    raise RuntimeError(f"the server did not start: {server.process.args}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(60)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # the group is its own, and holds its engine
    process.wait()


if __name__ == "__main__":
    os.execve(sys.executable, stock_command(sys.argv[1:]), os.environ | hardware.environment())
