"""`logitgate check` and `logitgate sample`. They load no model."""

import argparse
import asyncio
import random
import sys
from functools import partial
from typing import Any, get_args

from logitgate.cli import model_files, shared_flags
from logitgate.cli.model_files import check_tokenizer
from logitgate.client import bodies
from logitgate.client.bodies import GivenConstraint
from logitgate.client.results import read_result
from logitgate.core.generation import JsonStyle
from logitgate.core.tasks import each_of
from logitgate.errors import LogitgateError
from logitgate.settings import load_settings
from logitgate_grammar import Constraint, JsonSchema, Vocabulary, compile_constraint, sample
from logitgate_grammar.sources import JsonLayout

_SPARE_TOKENS = 128
_ROUNDS = 6
_SAMPLING = {"temperature": 0.8, "min_p": 0.1, "on_conflict": "force"}
"""A declined record would end the command, where an overruled one is only asked for again."""
_PLACES = (
    "Argentina", "Australia", "Brazil", "Canada", "Egypt", "France", "Germany", "India", "Ireland",
    "Italy", "Japan", "Kenya", "Mexico", "the Netherlands", "Nigeria", "Norway", "Poland",
    "South Korea", "Spain", "Turkey", "the United Kingdom", "the United States", "Vietnam",
)  # fmt: skip
"""Without one of these, it writes John Smith of New York again and again."""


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
    shared_flags.add_server_flags(
        sampling, "a running server, whose model invents plausible records"
    )
    sampling.add_argument("--prompt", metavar="TEXT", help="for --url: what the records are like")


def _add_constraint_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="CONSTRAINT", help=shared_flags.CONSTRAINT_HELP)
    shared_flags.add_constraint_flags(parser)
    parser.add_argument("--json-layout", choices=get_args(JsonLayout), default="spaced")
    parser.add_argument("--model", help="whose tokenizer to use (default: the CPU profile's)")
    parser.add_argument("--quote-from", metavar="TEXT", help="what x-quote takes its values from")
    model_files.add_arguments(parser)


def _given(args: argparse.Namespace) -> GivenConstraint:
    return shared_flags.find_constraint(args.file, args, JsonStyle(args.json_layout))


def _compile(args: argparse.Namespace) -> Constraint:
    source = _given(args).source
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
        asyncio.run(_sample_from_model(_given(args), args))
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


def _needs_a_text(args: argparse.Namespace) -> LogitgateError:
    return LogitgateError(f"{args.file} has x-quote. Give it a text with --quote-from.")


async def _sample_from_model(given: GivenConstraint, args: argparse.Namespace) -> None:
    """Has a model write plausible and varied answers to a constraint, as test data.

    It asks again for those that repeat, or that the constraint or the budget has bent.
    A constraint may have too few good answers, so such ones fill up the rest.
    """
    if given.has_quotes and args.quote_from is None:
        raise _needs_a_text(args)
    chance, printed, spare = random.Random(args.seed), set[str](), list[str]()
    objection = None
    async with shared_flags.connect(args) as servers:
        model = await shared_flags.model_of(servers, args.model)
        for _ in range(_ROUNDS):
            asked = [_body(given, model, args, chance) for _ in range(args.count - len(printed))]
            for reply in await each_of(partial(servers.post, bodies.CHAT), asked, servers.width):
                result = read_result(reply, str)
                if fault := given.objection_to(result.text):
                    objection = fault
                elif result.doubts or result.text in printed:
                    spare.append(result.text)
                else:
                    printed.add(result.text)
                    print(result.text, flush=True)
    if len(printed) + len(spare) < args.count:
        raise LogitgateError(f"the model gave too few records that pass. {objection}")
    for text in sorted(spare, key=printed.__contains__)[: args.count - len(printed)]:
        print(text)


def _body(
    given: GivenConstraint, model: str, args: argparse.Namespace, chance: random.Random
) -> dict[str, Any]:
    schema = given.source.schema if isinstance(given.source, JsonSchema) else None
    noun = (isinstance(schema, dict) and schema.get("title")) or "example"
    place = chance.choice(_PLACES)
    request = args.prompt or "Write in English, and keep numbers small."
    task = f"Invent one ordinary, realistic {noun}, as you might find in {place}. {request}"
    turns = (task, None) if args.quote_from is None else (args.quote_from, task)
    own = {"messages": bodies.messages(*turns), "seed": chance.getrandbits(63)}
    return {**_SAMPLING, **given.fields, "model": model, "max_tokens": args.max_tokens, **own}
