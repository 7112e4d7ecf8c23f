"""The flags of the commands that can use running servers, or that name a constraint.

A constraint is given as a file, a name, or a class as `models.py:Ticket`.
"""

import argparse
import asyncio
import importlib.util
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from logitgate.client.bodies import GivenConstraint
from logitgate.client.servers import Servers
from logitgate.core.generation import JsonStyle
from logitgate.errors import LogitgateError
from logitgate.pipeline.named_constraints import KINDS, load_named_constraints, read_constraint
from logitgate.settings import configs_folder, load_settings
from logitgate_grammar import Choice, Gbnf, LarkGrammar, Regex, Source, SqlQuery

CONCURRENCY = 64
CONSTRAINT_HELP = f"a file ({', '.join(KINDS)}), a named constraint, or a class as models.py:Ticket"

_CLASS = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<name>[\w.]+)")
_NOTATIONS: dict[str, Callable[[Any], Source]] = {
    "grammar": Gbnf,
    "lark": LarkGrammar,
    "regex": Regex,
    "choice": Choice,
    "sql": SqlQuery,
}


def add_server_flags(parser: Any, about: str) -> None:
    parser.add_argument("--url", dest="urls", metavar="URL", action="append", help=about)
    parser.add_argument("--api-key", help="for --url (default: the first in LOGITGATE_API_KEYS)")


def connect(args: argparse.Namespace, concurrency: int | None = None) -> Servers:
    keys = (args.api_key or os.environ.get("LOGITGATE_API_KEYS", "")).replace(",", " ").split()
    if keys and not (keys[0].isascii() and keys[0].isprintable()):
        raise LogitgateError("the API key has a character that a header cannot carry")
    return Servers(args.urls, concurrency or CONCURRENCY, api_key=keys[0] if keys else None)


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


def add_constraint_flags(parser: Any) -> None:
    parser.add_argument("--kind", choices=sorted({*KINDS.values()}), help="overrides the suffix")
    parser.add_argument("--constraints", metavar="FOLDER", help="your own named constraints")


def find_constraint(word: str, args: argparse.Namespace, style: JsonStyle) -> GivenConstraint:
    """With `--url`, the names are the server's. Raises LogitgateError."""
    if args.urls and args.constraints:
        raise LogitgateError("--constraints does not go with --url")
    path = Path(word)
    if (found := _CLASS.fullmatch(word)) and not (path.exists() or args.kind):
        return _from_class(found["module"], found["name"], style)
    if path.suffix == ".py":
        raise LogitgateError(f"name a class in the file, as {word}:Ticket")
    if args.kind or path.suffix.lower() in KINDS or os.sep in word or path.is_file():
        return GivenConstraint(read_constraint(path, args.kind, style))
    return _from_server(word, args, style) if args.urls else _from_folders(word, args, style)


def _from_class(module: str, name: str, style: JsonStyle) -> GivenConstraint:
    try:
        with redirect_stdout(sys.stderr):
            hint = reduce(getattr, name.split("."), _import(module))
            return GivenConstraint(style.source(hint), adapter=TypeAdapter(hint))
    except Exception as error:  # the user's own code runs here
        reason = str(error).partition("\n")[0]
        raise LogitgateError(f"{module}:{name}: {type(error).__name__}: {reason}") from error


def _import(module: str) -> Any:
    """As Python would run it: with its neighbours, or the current folder, in reach."""
    is_file = module.endswith(".py")
    sys.path.append(str(Path(module).resolve().parent if is_file else Path.cwd()))
    if not is_file:
        return pkgutil.resolve_name(module)
    spec = importlib.util.spec_from_file_location("__constraints__", module)
    assert spec and spec.loader
    loaded = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = loaded  # for forward references
    spec.loader.exec_module(loaded)
    return loaded


def _from_folders(name: str, args: argparse.Namespace, style: JsonStyle) -> GivenConstraint:
    profiles = filter(None, [vars(args).get("config") or os.environ.get("LOGITGATE_CONFIG")])
    own = args.constraints or load_settings("cpu", *profiles, flags={}).constraints
    folders = [configs_folder() / "constraints", *([Path(own)] if own else [])]
    if name not in (named := load_named_constraints(folders, style)):
        raise _unknown(name, named)
    return GivenConstraint(named[name].source, name)


def _from_server(name: str, args: argparse.Namespace, style: JsonStyle) -> GivenConstraint:
    async def list_each() -> list[dict[str, Any]]:
        async with connect(args, 1) as servers:
            return await servers.list_each("/v1/constraints")

    first, *others = asyncio.run(list_each())
    if name not in first:
        raise _unknown(name, first)
    if any(other.get(name) != first[name] for other in others):
        raise LogitgateError(f"the servers do not all have the same constraint {name!r}")
    kind, definition = first[name]["kind"], first[name]["definition"]
    return GivenConstraint(_NOTATIONS.get(kind, style.source)(definition), name)


def _unknown(name: str, known: Iterable[str]) -> LogitgateError:
    return LogitgateError(
        f"{name} is no file, and none of the named constraints: {', '.join(known)}"
    )
