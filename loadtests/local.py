"""One logitgate on loopback, for measurements that need no second server."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import httpx

from loadtests import servers


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, epilog="Other flags go to the server.", allow_abbrev=False
    )
    parser.add_argument("--port", type=int, help="use a server that already runs there")
    return parser


@contextmanager
def server(port: int | None, flags: Sequence[str]) -> Iterator[str]:
    """Its base URL."""
    if port:
        yield f"http://127.0.0.1:{port}"
        return
    print("Starting logitgate ...", file=sys.stderr)
    with servers.running(flags) as started:
        yield started.url


def client(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=600, trust_env=False)
