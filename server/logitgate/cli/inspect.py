"""`logitgate inspect`: what `serve` would make of a model, without its weights."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

from logitgate.cli.model_files import check_files
from logitgate.cli.serve import add_settings, read_settings
from logitgate.engine import hardware
from logitgate.engine.base import vocabulary_loader
from logitgate.errors import StartupError
from logitgate.prompts.probing.chat_style import examine, load_prompter
from logitgate.prompts.prompter import Prompter
from logitgate.runtime.quiet import quieten_libraries
from logitgate.settings import Settings


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "inspect",
        help="show a model's formats and whether it can be served; load no weights",
        usage="logitgate inspect [--model MODEL] [--chat-template FILE] [other flags]",
        allow_abbrev=False,
        epilog="These are the flags of `logitgate serve`. It takes vLLM's too, such as --revision, "
        "--trust-remote-code and --hf-token.",
    )
    parser.set_defaults(run=_run)
    add_settings(parser)


def _run(args: argparse.Namespace) -> None:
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
