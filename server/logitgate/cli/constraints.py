"""`logitgate check` and `logitgate sample`. They need a tokenizer, but no model."""

import argparse
import random
import sys
from pathlib import Path
from typing import Any, get_args

from logitgate.cli import hub
from logitgate.cli.model_files import check_tokenizer
from logitgate.compiling.constraint_files import KINDS, read_constraint
from logitgate.errors import LogitgateError
from logitgate.json_style import JsonStyle
from logitgate.settings import load_settings
from logitgate_grammar import Constraint, JsonLayout, Vocabulary, compile_constraint, sample

_SPARE_TOKENS = 128


def add_commands(commands: Any) -> None:
    checking = commands.add_parser("check", help="compile a constraint; show its shortest answer")
    checking.set_defaults(run=_check)
    _add_file_arguments(checking)
    sampling = commands.add_parser("sample", help="print random valid answers to a constraint")
    sampling.set_defaults(run=_sample)
    _add_file_arguments(sampling)
    sampling.add_argument("-n", "--count", type=int, default=3, help="how many (default: 3)")
    sampling.add_argument("--seed", type=int, help="repeat the same examples")
    sampling.add_argument(
        "--max-tokens", type=int, help=f"budget (default: the shortest plus {_SPARE_TOKENS})"
    )


def _add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=f"ends in {', '.join(KINDS)}")
    parser.add_argument("--kind", choices=sorted({*KINDS.values()}), help="overrides the suffix")
    parser.add_argument("--json-layout", choices=get_args(JsonLayout), default="spaced")
    parser.add_argument("--model", help="whose tokenizer to use (default: the CPU profile's)")
    parser.add_argument("--quote-from", metavar="TEXT", help="what x-quote takes its values from")
    hub.add_arguments(parser)


def _compile(args: argparse.Namespace) -> Constraint:
    source = read_constraint(args.file, args.kind, JsonStyle(args.json_layout))
    model = args.model or load_settings("cpu", flags={}).model
    hub.use_token(args.hf_token)
    check_tokenizer(model, args.revision)
    try:
        vocabulary = Vocabulary.from_pretrained(model, revision=args.revision)
    except Exception as error:  # `tokenizers` raises no narrower class for a damaged file
        raise LogitgateError(f"cannot load the tokenizer of {model}: {error}") from error
    constraint = compile_constraint(source, vocabulary)
    if args.quote_from is not None:
        constraint = constraint.quoting(args.quote_from)
    for warning in constraint.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return constraint


def _check(args: argparse.Namespace) -> None:
    constraint = _compile(args)
    unit = "token" if constraint.min_tokens == 1 else "tokens"
    print(f"{args.file} compiles. Its shortest answer takes {constraint.min_tokens} {unit}:")
    print(constraint.shortest)


def _sample(args: argparse.Namespace) -> None:
    constraint = _compile(args)
    if constraint.needs_passages:
        raise LogitgateError(f"{args.file} has x-quote. Give it a text with --quote-from.")
    budget = constraint.min_tokens + _SPARE_TOKENS if args.max_tokens is None else args.max_tokens
    seeds = random.Random(args.seed)
    for _ in range(args.count):
        print(sample(constraint, seed=seeds.getrandbits(32), max_tokens=budget))
