"""`logitgate serve`, and `inspect`: what `serve` would make of a model, without its weights."""

import argparse
import json
import os
import socket
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict
from tempfile import TemporaryDirectory
from typing import Any

from logitgate.cli.model_files import check_files
from logitgate.engine import hardware
from logitgate.engine.base import vocabulary_loader
from logitgate.errors import StartupError
from logitgate.prompts.probing.chat_style import examine, load_prompter
from logitgate.prompts.prompter import Prompter
from logitgate.runtime.quiet import quieten_libraries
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


def add_serve_command(commands: Any) -> None:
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


def add_inspect_command(commands: Any) -> None:
    parser = commands.add_parser(
        "inspect",
        help="show a model's formats and whether it can be served; load no weights",
        usage="logitgate inspect [--model MODEL] [--chat-template FILE] [other flags]",
        allow_abbrev=False,
        epilog="These are the flags of `logitgate serve`. It takes vLLM's too, such as --revision, "
        "--trust-remote-code and --hf-token.",
    )
    parser.set_defaults(run=_inspect)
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


def _inspect(args: argparse.Namespace) -> None:
    settings = read_settings(args)
    tokenizer = check_files(settings, args.engine_flags)
    os.environ.update(hardware.environment(settings.log_level))
    if settings.is_quiet:
        quieten_libraries()
    with redirect_stdout(sys.stderr):  # where vLLM logs, and a model's own code may print
        report = _report(settings, args.engine_flags, load_prompter(settings, *tokenizer))
    print(json.dumps(report, indent=2))


def _report(settings: Settings, engine_flags: Sequence[str], prompter: Prompter) -> dict[str, Any]:
    findings = asdict(examine(prompter, settings))
    warnings, context_length = findings.pop("warnings"), None
    try:
        context_length = _context_length(settings, engine_flags)
    except StartupError as refusal:
        warnings = (str(refusal), *warnings)
    return {
        "model": settings.model,
        "servable": context_length is not None,
        "context_length": context_length,
        **findings,
        "warnings": warnings,
    }


def _context_length(settings: Settings, engine_flags: Sequence[str]) -> int:
    """Configures the engine just as `serve` does, so that it raises the same StartupError."""
    from logitgate.engine.vllm.config import build_config  # slow to import

    model = build_config(settings, engine_flags).model_config
    try:
        vocabulary_loader(model)()
    except ValueError as error:
        raise StartupError(f"cannot use the tokenizer of {model.tokenizer}: {error}") from error
    return int(model.max_model_len)
