"""Makes a job of the flags of `logitgate batch`, and refuses any that it would not honour."""

import argparse
import sys
from pathlib import Path
from typing import Any

from logitgate.batch.labellers import Classifier, Extractor, Labeller
from logitgate.batch.openai_files import OpenAiBatch
from logitgate.batch.output import journal_path
from logitgate.batch.runner import BatchJob
from logitgate.batch.table_job import Labelling, PromptTemplate, Review
from logitgate.batch.tables.base import OptionalColumn, ReadOptions, matches
from logitgate.batch.tables.json_lines import JsonLinesTable
from logitgate.batch.tables.kinds import kind_of_file
from logitgate.batch.thresholds import Truth
from logitgate.cli import constraint_args
from logitgate.client import bodies
from logitgate.core.generation import JsonStyle
from logitgate.errors import LogitgateError
from logitgate.pipeline.named_constraints import read_constraint
from logitgate_grammar import Choice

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


def read_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(args.encoding, args.delimiter, args.header_row, args.sheet, args.quoting)


def model_facts(args: argparse.Namespace) -> dict[str, Any]:
    """Flags for memory or speed are left out, so that a job can go on with other ones."""
    facts = {"the model in --extra-body": args.extra_body.get("model")}
    if args.urls:
        return facts
    parser = argparse.ArgumentParser("logitgate batch", add_help=False, allow_abbrev=False)
    for name in _MODEL_FLAGS:
        parser.add_argument(_flag(name), nargs="*")
    given = vars(parser.parse_known_args(args.engine_flags)[0])
    return facts | {"the model's flags": [args.model, args.config, given]}


def make_job(args: argparse.Namespace, truth: Truth) -> BatchJob:
    """It reads the whole input, so that a bad file is refused before any model is loaded."""
    _check_flags(args)
    kind = kind_of_file(args.input, options := read_options(args))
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
    given = constraint_args.pick(args.schema, args, JsonStyle())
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
