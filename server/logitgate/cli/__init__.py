"""The `logitgate` command."""

import argparse
import sys
from collections.abc import Sequence

from logitgate import __version__
from logitgate.cli import batch, constraints, serve
from logitgate.errors import LogitgateError
from logitgate_grammar import ConstraintError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "logitgate", description="Constrained answers from vLLM that always end valid."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    serve.add_serve_command(commands)
    batch.add_command(commands)
    serve.add_inspect_command(commands)
    constraints.add_commands(commands)
    args, unknown = parser.parse_known_args(argv)
    if unknown and args.command not in ("serve", "batch", "inspect"):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    args.engine_flags = unknown
    try:
        return args.run(args) or 0
    except (LogitgateError, ConstraintError) as error:
        print(f"logitgate: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
