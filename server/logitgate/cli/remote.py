"""The flags of the commands that can use running servers."""

import argparse
import os
from typing import Any

from logitgate.client.servers import Servers
from logitgate.errors import LogitgateError

CONCURRENCY = 64


def add_arguments(parser: Any, about: str) -> None:
    parser.add_argument("--url", dest="urls", metavar="URL", action="append", help=about)
    parser.add_argument("--api-key", help="for --url (default: the first in LOGITGATE_API_KEYS)")


def connect(args: argparse.Namespace, concurrency: int | None = None) -> Servers:
    keys = (args.api_key or os.environ.get("LOGITGATE_API_KEYS", "")).replace(",", " ").split()
    if keys and not (keys[0].isascii() and keys[0].isprintable()):
        raise LogitgateError("the API key has a character that a header cannot carry")
    return Servers(args.urls, concurrency or CONCURRENCY, api_key=keys[0] if keys else None)


async def constraints_of_each(args: argparse.Namespace) -> list[dict[str, Any]]:
    async with connect(args, 1) as servers:
        return await servers.list_each("/v1/constraints")


async def model_of(servers: Servers, asked: str | None) -> str:
    """The one that they all answer with. A server would take a name that it lacks for its own."""
    served = list(map(list, await servers.list_each("/v1/models")))
    name: str = asked or served[0][0]
    for url, names in zip(servers.urls, served, strict=True):
        if name not in (names if asked else names[:1]):
            raise LogitgateError(f"{url} serves {', '.join(names)}, and not {name}")
    return name


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number of at least 1")
    return int(text)
