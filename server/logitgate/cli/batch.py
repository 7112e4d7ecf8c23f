"""`logitgate batch`, and its flags."""

import argparse
import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from logitgate.batch.output import FileWatch, Journal, Output, digest_of_file, open_journal
from logitgate.batch.runner import BatchJob, BatchRun, Tally, models_in_use
from logitgate.batch.thresholds import Truth, plot
from logitgate.cli import constraint_args, remote
from logitgate.cli.batch_jobs import make_job, model_facts, read_options
from logitgate.client.child import ChildServer
from logitgate.client.servers import Servers
from logitgate.errors import LogitgateError, UnreachableError

USAGE = "logitgate batch IN OUT --prompt TEXT (--schema SCHEMA | --question TEXT) [other flags]"
_SOME_ROWS_FAILED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="IN", type=Path, help="CSV, TSV, xlsx, JSON Lines or an OpenAI batch file")
    add("output", metavar="OUT", type=Path, help="a file of the same kind")
    about = "replace an OUT that is not this job's own, and keep a backup of it"
    add("--overwrite", action="store_true", help=about)
    _add_question(parser.add_argument_group("what to ask"))
    _add_review(parser.add_argument_group("review"))
    _add_model(parser.add_argument_group("the model"))
    _add_reading(parser.add_argument_group("for a file that is ambiguous"))


def _add_question(group: Any) -> None:
    add = group.add_argument
    add("--prompt", metavar="TEXT", help="a row's message, in which {column} stands for that cell")
    add("--system", metavar="TEXT", help="instructions, as a system message")
    add("--schema", help=constraint_args.HELP)
    add("--question", metavar="TEXT", help="a decision: yes or no, or among --choices")
    add("--choices", nargs="+", metavar="CHOICE", help="the options, or a .choice file")
    add("--max-tokens", type=remote.positive, metavar="N", help="the budget of each answer")
    add("--temperature", type=float, metavar="T", help="(default: 0)")
    add("--extra-body", type=_object, metavar="JSON", default={}, help="more fields of a request")
    constraint_args.add_arguments(group)


def _add_review(group: Any) -> None:
    add = group.add_argument
    about = "also mark rows with a value less likely than P. FIELD=P holds for one field"
    add(
        "--review-below",
        type=_threshold,
        nargs="+",
        action="extend",
        metavar="[FIELD=]P",
        help=about,
    )
    about = "the fields that a bare P holds for (default: all)"
    add("--review-fields", nargs="+", metavar="FIELD", default=[], help=about)
    about = "add each field's confidence, and each quote's offsets, as columns"
    add("--scores", action="store_const", const=True, help=about)
    about = "print each field's accuracy against a column, and a threshold for it"
    add("--truth", type=_pair, nargs="+", action="extend", metavar="FIELD=COLUMN", help=about)
    about = "the share of accepted rows that must be right (default: 0.95)"
    add("--precision", type=_precision, metavar="P", help=about)
    about = "draw what each threshold accepts, in a .png, .svg or .pdf file"
    add("--plot", type=Path, metavar="FILE", help=about)


def _add_model(group: Any) -> None:
    add = group.add_argument
    remote.add_arguments(group, "a running server; repeat it for several (default: load a model)")
    add("--model", help="the model to load, or with --url its name there")
    add("--config", metavar="PROFILE", help="a profile for the model that is loaded")
    about = f"open requests for each server (default: {remote.CONCURRENCY} with --url)"
    add("--concurrency", type=remote.positive, metavar="N", help=about)


def _add_reading(group: Any) -> None:
    add = group.add_argument
    add("--encoding", type=_encoding, help="such as cp1252 (default: UTF-8 or UTF-16)")
    add("--delimiter", type=_delimiter, help="one character, or tab")
    about = "whether quotation marks enclose cells (default: they do)"
    add("--quoting", action=argparse.BooleanOptionalAction, help=about)
    add("--header-row", type=remote.positive, metavar="N", help="the row with the columns' names")
    add("--sheet", help="the name of a workbook's sheet")


def _probability(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is no probability from 0 to 1, such as 0.7")


def _precision(text: str) -> float:
    if _probability(text) in (0, 1):
        raise argparse.ArgumentTypeError("no number of labels shows a precision of 0 or 1")
    return float(text)


def _threshold(text: str) -> tuple[str, float]:
    field, _, number = text.rpartition("=")
    return field, _probability(number)


def _pair(text: str) -> tuple[str, str]:
    field, _, column = text.partition("=")
    if not (field and column):
        raise argparse.ArgumentTypeError(f"write FIELD=COLUMN, not {text!r}")
    return field, column


def _object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text).items())
    except (ValueError, AttributeError):
        raise argparse.ArgumentTypeError(f"{text!r} is no JSON object") from None


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return name


def _delimiter(text: str) -> str:
    char = "\t" if text in ("tab", "\\t") else text
    if len(char) != 1 or char in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character that can divide cells")
    return char


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "batch",
        help="answer every row of a file",
        usage=USAGE,
        allow_abbrev=False,
        description="Writes IN's rows to OUT, each with a model's answer. If it is stopped, the "
        "same command goes on where it was. An OpenAI batch file needs no flags. Without --url, "
        "any other flag is one of `logitgate serve`.",
    )
    parser.set_defaults(run=_run)
    add_arguments(parser)


def _run(args: argparse.Namespace) -> int:
    truth = Truth(dict(args.truth or ()), args.precision or 0.95)
    try:
        watch, job = FileWatch(args.input), make_job(args, truth)
        with open_journal(args.output, args.overwrite) as journal:
            output = Output(args.output, journal, args.overwrite)
            _admit(job, journal, args)
            tally = _finish(job, journal, output, watch, args)
        if args.plot:
            plot({args.input.name: truth.answers}).savefig(args.plot, dpi=110)
    except OSError as error:
        raise LogitgateError(f"{error.filename or args.output}: {error.strerror}") from error
    print(_summary(tally, args), *truth.report(), sep="\n")
    return _SOME_ROWS_FAILED if tally.failed else 0


def _admit(job: BatchJob, journal: Journal, args: argparse.Namespace) -> None:
    source = [digest_of_file(args.input), read_options(args)]
    facts = {"the input": source, **job.facts, **model_facts(args)}
    if job.flaw:
        if not journal.has_answers_for(facts):  # to mend the input would cost those answers
            raise LogitgateError(job.flaw)
        print(f"warning: {job.flaw}", file=sys.stderr)
    journal.depend_on(facts)


def _finish(
    job: BatchJob, journal: Journal, output: Output, watch: FileWatch, args: argparse.Namespace
) -> Tally:
    async def answer(servers: Servers) -> Tally:
        async with servers:
            model = await remote.model_of(servers, args.model if args.urls else None)
            models = await models_in_use(servers, job.models)
            journal.depend_on({"the model": model})
            journal.depend_on({"the base model or an adapter": models})
            return await BatchRun(job, servers, models, journal).write(output, watch)

    with _connecting(args) as servers:
        try:
            return asyncio.run(answer(servers))
        except (KeyboardInterrupt, UnreachableError):
            if kept := journal.count:
                advice = "The same command goes on from there."
                print(
                    f"Stopped with {kept:,} of {job.total:,} rows answered. {advice}",
                    file=sys.stderr,
                )
            raise


@contextmanager
def _connecting(args: argparse.Namespace) -> Iterator[Servers]:
    if args.urls:
        yield remote.connect(args, args.concurrency)
        return
    given = {name: vars(args)[name] for name in ("model", "config", "constraints")}
    settings = {name: value for name, value in given.items() if value is not None}
    with closing(ChildServer(settings, args.engine_flags)) as child:
        yield child.connect(args.concurrency)


def _summary(tally: Tally, args: argparse.Namespace) -> str:
    earlier = f" ({tally.earlier:,} in an earlier run)" if tally.earlier else ""
    declined = f" ({tally.declined:,} declined)" if tally.declined else ""
    counts = [f"{tally.answered:,} answered{earlier}", f"{tally.failed:,} failed{declined}"]
    if tally.doubtful or args.review_below is not None:
        counts.append(f"{tally.doubtful:,} {'to review' if args.prompt else 'overruled or closed'}")
    return f"Wrote {tally.answered + tally.failed:,} rows to {args.output}: {', '.join(counts)}."
