"""`logitgate serve`."""

import argparse
import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import Any

from logitgate.cli.model_files import check_files
from logitgate.engine import hardware
from logitgate.settings import AnswerSettings, Limits, Listening, Settings, load_settings

_FLAGS = {name: field for name, field in Settings.model_fields.items() if name != "engine"}
_ALIASES = {"api_keys": ["--api-key"]}  # as vLLM and llama.cpp spell it
_SEVERAL = {
    name: {"action": "extend", "nargs": "+"} for name in ("allowed_media_domains", "lora_modules")
}
_GROUPS: dict[str, Iterable[str]] = {
    "common flags": ("model", "host", "port", "api_keys", "config", "constraints", "log_level"),
    "the model": (
        "served_model_name", "strict_model_name", "lora_modules", "chat_template", "tool_format",
        "reasoning_format",
    ),
    "defaults of requests": AnswerSettings.model_fields,
    "access": (
        "api_key_file", "share_prefix_cache", "public_metrics", "cors_origins",
        "allowed_media_domains", *Listening.model_fields,
    ),
    "limits": Limits.model_fields,
    "operations": _FLAGS,
}  # fmt: skip
"""A flag stands in the first group that names it."""


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "serve",
        help="serve a model",
        usage="logitgate serve [--model MODEL] [--port PORT] [other flags]",
        allow_abbrev=False,
        description="Serves a model through OpenAI's API. Each flag is also a LOGITGATE_* variable "
        "and a key of a profile. Any other flag, such as --max-model-len, goes to vLLM.",
    )
    parser.set_defaults(run=run)
    add_settings(parser)


def add_settings(parser: argparse.ArgumentParser) -> None:
    left = dict.fromkeys([*_FLAGS, "config"])
    for title, names in _GROUPS.items():
        group = parser.add_argument_group(title)
        for name in [name for name in names if name in left]:
            del left[name]
            _add_flag(group, name)


def _add_flag(group: Any, name: str) -> None:
    if name == "config":
        about = "a YAML profile, by path or bundled name, laid over the cpu or gpu one"
        group.add_argument("--config", default=os.environ.get("LOGITGATE_CONFIG"), help=about)
        return
    field = _FLAGS[name]
    shown = not field.is_required() and field.default not in (None, (), {}, "")
    is_switch = field.annotation in (bool, bool | None)
    action = argparse.BooleanOptionalAction if is_switch else "store"
    options: dict[str, Any] = _SEVERAL.get(name, {"action": action})
    group.add_argument(
        f"--{name.replace('_', '-')}",
        *_ALIASES.get(name, ()),
        **options,
        default=argparse.SUPPRESS,
        help=f"{field.description}{f' (default: {field.default})' if shown else ''}",
    )


def read_settings(args: argparse.Namespace) -> Settings:
    flags = {name: value for name, value in vars(args).items() if name in _FLAGS}
    profiles = [hardware.device(), *filter(None, [args.config])]
    settings = load_settings(*profiles, flags=flags)
    engine = hardware.engine_defaults() | settings.engine
    count = settings.api_server_count or hardware.front_ends()
    return settings.model_copy(update={"engine": engine, "api_server_count": count})


def run(args: argparse.Namespace, private: socket.socket | None = None) -> None:
    settings = read_settings(args)
    hardware.check_compiler()
    check_files(settings, args.engine_flags)
    with ExitStack() as stack:
        # vLLM, OpenMP and the Prometheus client read their variables on import.
        os.environ.update(hardware.environment(settings.log_level))
        if settings.api_server_count != 1:
            folder = TemporaryDirectory(prefix="logitgate-metrics-")
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(folder)
        from logitgate.runtime.server import serve

        serve(settings, args.engine_flags, private)
