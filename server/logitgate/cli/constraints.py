"""`logitgate check` and `logitgate sample`. They load no model."""

import argparse
import asyncio
import random
import sys
from typing import Any, get_args

from logitgate.cli import constraint_args, model_files, remote
from logitgate.cli.model_files import check_tokenizer
from logitgate.client.bodies import GivenConstraint
from logitgate.client.samples import SampleMaker
from logitgate.core.generation import JsonStyle
from logitgate.errors import LogitgateError
from logitgate.settings import load_settings
from logitgate_grammar import Constraint, Vocabulary, compile_constraint, sample
from logitgate_grammar.sources import JsonLayout

_SPARE_TOKENS = 128


def add_commands(commands: Any) -> None:
    checking = commands.add_parser("check", help="compile a constraint; show its shortest answer")
    checking.set_defaults(run=_check, urls=None)
    _add_constraint_arguments(checking)
    sampling = commands.add_parser("sample", help="print valid answers: random ones, or a model's")
    sampling.set_defaults(run=_sample)
    _add_constraint_arguments(sampling)
    sampling.add_argument("-n", "--count", type=int, default=3, help="how many (default: 3)")
    sampling.add_argument("--seed", type=int, help="repeat the same examples")
    about = f"budget (default: the shortest plus {_SPARE_TOKENS}, or with --url the server's)"
    sampling.add_argument("--max-tokens", type=int, help=about)
    remote.add_arguments(sampling, "a running server, whose model invents plausible records")
    sampling.add_argument("--prompt", metavar="TEXT", help="for --url: what the records are like")


def _add_constraint_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="CONSTRAINT", help=constraint_args.HELP)
    constraint_args.add_arguments(parser)
    parser.add_argument("--json-layout", choices=get_args(JsonLayout), default="spaced")
    parser.add_argument("--model", help="whose tokenizer to use (default: the CPU profile's)")
    parser.add_argument("--quote-from", metavar="TEXT", help="what x-quote takes its values from")
    model_files.add_arguments(parser)


def _pick(args: argparse.Namespace) -> GivenConstraint:
    return constraint_args.pick(args.file, args, JsonStyle(args.json_layout))


def _compile(args: argparse.Namespace) -> Constraint:
    source = _pick(args).source
    model = args.model or load_settings("cpu", flags={}).model
    model_files.use_token(args.hf_token)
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
    if args.urls:
        asyncio.run(_invent(_pick(args), args))
    elif args.prompt is not None:
        raise LogitgateError("--prompt needs --url, since random answers come from no model")
    else:
        _sample_at_random(_compile(args), args)


def _sample_at_random(constraint: Constraint, args: argparse.Namespace) -> None:
    if constraint.needs_passages:
        raise _needs_a_text(args)
    budget = constraint.min_tokens + _SPARE_TOKENS if args.max_tokens is None else args.max_tokens
    seeds = random.Random(args.seed)
    for _ in range(args.count):
        print(sample(constraint, seed=seeds.getrandbits(32), max_tokens=budget))


async def _invent(given: GivenConstraint, args: argparse.Namespace) -> None:
    if given.has_quotes and args.quote_from is None:
        raise _needs_a_text(args)
    async with remote.connect(args) as servers:
        fields = {
            "model": await remote.model_of(servers, args.model),
            "max_tokens": args.max_tokens,
        }
        inventor = SampleMaker(given, fields, args.prompt, args.quote_from)
        async for text in inventor.invent(servers, args.count, args.seed):
            print(text, flush=True)


def _needs_a_text(args: argparse.Namespace) -> LogitgateError:
    return LogitgateError(f"{args.file} has x-quote. Give it a text with --quote-from.")
