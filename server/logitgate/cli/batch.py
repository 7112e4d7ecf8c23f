"""`logitgate batch`. It makes a job of its flags, and refuses any that it would not honour."""

import argparse
import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from logitgate.batch.labellers import Classifier, Extractor, Labeller
from logitgate.batch.openai_files import OpenAiBatch
from logitgate.batch.output import (
    FileWatch,
    Journal,
    Output,
    digest_of_file,
    journal_path,
    open_journal,
)
from logitgate.batch.runner import BatchJob, BatchRun, Tally, models_in_use
from logitgate.batch.table_job import Labelling, PromptTemplate, Review
from logitgate.batch.tables.base import OptionalColumn, ReadOptions, Table, matches
from logitgate.batch.tables.delimited import DelimitedTable
from logitgate.batch.tables.json_lines import JsonLinesTable
from logitgate.batch.tables.workbook import WorkbookTable
from logitgate.batch.thresholds import Truth, plot
from logitgate.cli import shared_flags
from logitgate.cli.shared_flags import positive
from logitgate.client import bodies
from logitgate.client.child import ChildServer
from logitgate.client.servers import Servers
from logitgate.core.generation import JsonStyle
from logitgate.errors import LogitgateError, UnreachableError
from logitgate.pipeline.named_constraints import read_constraint
from logitgate_grammar import Choice

_USAGE = "logitgate batch IN OUT --prompt TEXT (--schema SCHEMA | --question TEXT) [other flags]"
_SOME_ROWS_FAILED = 3
_NEEDS = {
    "schema": "prompt",
    "question": "prompt",
    "system": "prompt",
    "review_below": "prompt",
    "max_tokens": "prompt",
    "temperature": "prompt",
    "choices": "question",
    "review_fields": "review_below",
    "scores": "prompt",
    "truth": "prompt",
    "precision": "truth",
    "plot": "truth",
    "kind": "schema",
    "api_key": "urls",
}
_NOT_WITH = {
    "question": ("schema", "review_fields", "max_tokens", "temperature"),
    "urls": ("config",),
}
_OWN_FIELDS = (*bodies.UNREAD_FIELDS, "messages", "input", "questions", "json_layout", "extra_keys")
_PLOTS = (".png", ".svg", ".pdf")
_MODEL_FLAGS = ("revision", "tokenizer", "quantization", "chat_template", "lora_modules")
_KINDS: dict[str, type[Table]] = {
    ".csv": DelimitedTable,
    ".tsv": DelimitedTable,
    ".txt": DelimitedTable,  # Excel's "Unicode Text"
    ".xlsx": WorkbookTable,
    ".jsonl": JsonLinesTable,
    ".ndjson": JsonLinesTable,
}


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "batch",
        help="answer every row of a file",
        usage=_USAGE,
        allow_abbrev=False,
        description="Writes IN's rows to OUT, each with a model's answer. If it is stopped, the "
        "same command goes on where it was. An OpenAI batch file needs no flags. Without --url, "
        "any other flag is one of `logitgate serve`.",
    )
    parser.set_defaults(run=_run)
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
    add("--schema", help=shared_flags.CONSTRAINT_HELP)
    add("--question", metavar="TEXT", help="a decision: yes or no, or among --choices")
    add("--choices", nargs="+", metavar="CHOICE", help="the options, or a .choice file")
    add("--max-tokens", type=positive, metavar="N", help="the budget of each answer")
    add("--temperature", type=float, metavar="T", help="(default: 0)")
    add("--extra-body", type=_object, metavar="JSON", default={}, help="more fields of a request")
    shared_flags.add_constraint_flags(group)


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
    shared_flags.add_server_flags(
        group, "a running server; repeat it for several (default: load a model)"
    )
    add("--model", help="the model to load, or with --url its name there")
    add("--config", metavar="PROFILE", help="a profile for the model that is loaded")
    about = f"open requests for each server (default: {shared_flags.CONCURRENCY} with --url)"
    add("--concurrency", type=positive, metavar="N", help=about)


def _add_reading(group: Any) -> None:
    add = group.add_argument
    add("--encoding", type=_encoding, help="such as cp1252 (default: UTF-8 or UTF-16)")
    add("--delimiter", type=_delimiter, help="one character, or tab")
    about = "whether quotation marks enclose cells (default: they do)"
    add("--quoting", action=argparse.BooleanOptionalAction, help=about)
    add("--header-row", type=positive, metavar="N", help="the row with the columns' names")
    add("--sheet", help="the name of a workbook's sheet")


def _probability(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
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


def _run(args: argparse.Namespace) -> int:
    truth = Truth(dict(args.truth or ()), args.precision or 0.95)
    try:
        watch, job = FileWatch(args.input), _make_job(args, truth)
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
    source = [digest_of_file(args.input), _read_options(args)]
    facts = {"the input": source, **job.facts, **_model_facts(args)}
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
            model = await shared_flags.model_of(servers, args.model if args.urls else None)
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
        yield shared_flags.connect(args, args.concurrency)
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


def _read_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(args.encoding, args.delimiter, args.header_row, args.sheet, args.quoting)


def _model_facts(args: argparse.Namespace) -> dict[str, Any]:
    """Flags for memory or speed are left out, so that a job can go on with other ones."""
    facts = {"the model in --extra-body": args.extra_body.get("model")}
    if args.urls:
        return facts
    parser = argparse.ArgumentParser("logitgate batch", add_help=False, allow_abbrev=False)
    for name in _MODEL_FLAGS:
        parser.add_argument(_flag(name), nargs="*")
    given = vars(parser.parse_known_args(args.engine_flags)[0])
    return facts | {"the model's flags": [args.model, args.config, given]}


def _make_job(args: argparse.Namespace, truth: Truth) -> BatchJob:
    """It reads the whole input, so that a bad file is refused before any model is loaded."""
    _check_flags(args)
    kind = kind_of_file(args.input, options := _read_options(args))
    _check_paths(args.input, args.output)
    if args.prompt is None and kind is JsonLinesTable:
        return OpenAiBatch(args.input, options, _request_fields(args))
    if args.prompt is None or (args.schema is None and args.question is None):
        raise LogitgateError("say what to ask, with --prompt and either --schema or --question")
    template = PromptTemplate(args.prompt)
    labeller = _labeller(args, template)
    review = Review(_thresholds(args, labeller), bool(args.scores), truth)
    table = kind(args.input, [*template.columns, *_truth_columns(args, template)], options)
    return Labelling(table, template, args.system, labeller, review)


def _thresholds(args: argparse.Namespace, labeller: Labeller) -> dict[str, float]:
    given = dict(args.review_below or ())
    rest = given.pop("", None)
    named = {
        "review_below": given,
        "review_fields": args.review_fields,
        "truth": dict(args.truth or ()),
    }
    for flag, fields in named.items():
        for field in set(fields) - set(labeller.fields):
            raise LogitgateError(f"{_flag(flag)} has {field!r}, and the answers {labeller.fields}")
    others = () if rest is None else args.review_fields or labeller.fields
    return dict.fromkeys(others, rest or 0.0) | given


def _truth_columns(args: argparse.Namespace, template: PromptTemplate) -> list[str]:
    columns = [column for _, column in args.truth or ()]
    for column in columns:
        if matches(column, template.columns):
            raise LogitgateError(f"--prompt would show the model the truth, in {column!r}")
    if args.plot and not (args.plot.parent.is_dir() and args.plot.suffix.lower() in _PLOTS):
        raise LogitgateError(f"--plot takes a {' or '.join(_PLOTS)} file in a folder that exists")
    return list(map(OptionalColumn, columns))


def _check_flags(args: argparse.Namespace) -> None:
    given = [name for name, value in vars(args).items() if value is not None and value != []]
    for name in given:
        if _NEEDS.get(name, name) not in given:
            raise LogitgateError(f"{_flag(name)} needs {_flag(_NEEDS[name])}")
        for other in set(_NOT_WITH.get(name, ())).intersection(given):
            raise LogitgateError(f"{_flag(other)} does not go with {_flag(name)}")
    if args.urls and args.engine_flags:
        raise LogitgateError(f"unrecognized arguments: {' '.join(args.engine_flags)}")
    flags = {flag.partition("=")[0].replace("--no-", "--") for flag in args.engine_flags}
    for flag in flags.intersection(map(_flag, bodies.STYLE_FIELDS)) if args.prompt else ():
        raise LogitgateError(f"{flag} does not apply to a table, whose columns are the schema's")


def _flag(name: str) -> str:
    return "--url" if name == "urls" else f"--{name.replace('_', '-')}"


def _check_paths(source: Path, output: Path) -> None:
    if not source.is_file():
        raise LogitgateError(f"{source} is no file")
    if output.suffix.lower() != source.suffix.lower():
        raise LogitgateError(f"{output} gets the kind of {source}, so end it with {source.suffix}")
    if not output.parent.is_dir():
        raise LogitgateError(f"{output.parent} is no folder")
    if any(path.exists() and path.samefile(source) for path in (output, journal_path(output))):
        raise LogitgateError(f"{output} is the input, which is never overwritten")


def _request_fields(args: argparse.Namespace) -> dict[str, Any]:
    own = {"max_tokens": args.max_tokens, "temperature": args.temperature}
    own["model"] = args.model if args.urls else None
    fields: dict[str, Any] = args.extra_body
    for name in filter(fields.__contains__, _OWN_FIELDS if args.prompt else ["stream"]):
        raise LogitgateError(f"--extra-body cannot have {name} in a batch")
    return fields | {name: value for name, value in own.items() if value is not None}


def _labeller(args: argparse.Namespace, template: PromptTemplate) -> Labeller:
    if args.question is not None:
        question = bodies.question(args.question, args.choices and _choices(args.choices))
        return Classifier(question, _request_fields(args), bool(args.scores and args.choices))
    given = shared_flags.find_constraint(args.schema, args, JsonStyle())
    extractor = Extractor(given, _request_fields(args))
    if template.has_words and given.has_quotes:
        advice = "The model can quote the words of --prompt too. Put instructions in --system."
        print(f"warning: {advice}", file=sys.stderr)
    return extractor


def _choices(words: list[str]) -> list[str]:
    if len(words) > 1:
        return words
    if words[0].lower().endswith(".choice"):
        source = read_constraint(Path(words[0]))
        assert isinstance(source, Choice)
        return list(source.options)
    return [word.strip() for word in words[0].split(",")]


def kind_of_file(path: Path, options: ReadOptions) -> type[Table]:
    """Picks a file's kind by its suffix. Raises LogitgateError."""
    if (kind := _KINDS.get(path.suffix.lower())) is None or path.is_dir():
        raise LogitgateError(
            f"{path} is no table. batch takes one CSV, TSV, xlsx or JSON Lines file, with a row "
            "for each text. Save another spreadsheet as one of those. For PDFs, documents or a "
            "folder, extract each text into a cell first"
        )
    for name, value in options._asdict().items():
        if value is not None and name not in kind.takes:
            raise LogitgateError(f"--{name.replace('_', '-')} does not apply to {path}")
    return kind
