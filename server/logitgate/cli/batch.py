"""`logitgate batch`."""

import argparse
import asyncio
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from logitgate.batch.file_watch import FileWatch
from logitgate.batch.journal import Journal, digest_of_file, open_journal
from logitgate.batch.models import models_in_use
from logitgate.batch.output import Output
from logitgate.batch.running import BatchJob, BatchRun, Tally
from logitgate.batch.thresholds import plot
from logitgate.batch.truth import Truth
from logitgate.cli import batch_flags, remote
from logitgate.cli.batch_jobs import make_job, model_facts, read_options
from logitgate.client.child import ChildServer
from logitgate.client.servers import Servers
from logitgate.errors import LogitgateError, UnreachableError

_SOME_ROWS_FAILED = 3


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "batch",
        help="answer every row of a file",
        usage=batch_flags.USAGE,
        allow_abbrev=False,
        description="Writes IN's rows to OUT, each with a model's answer. If it is stopped, the "
        "same command goes on where it was. An OpenAI batch file needs no flags. Without --url, "
        "any other flag is one of `logitgate serve`.",
    )
    parser.set_defaults(run=_run)
    batch_flags.add_arguments(parser)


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
