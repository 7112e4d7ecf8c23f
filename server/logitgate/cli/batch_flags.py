"""The flags of `logitgate batch`."""

import argparse
import json
from pathlib import Path
from typing import Any

from logitgate.cli import picking, remote

USAGE = "logitgate batch IN OUT --prompt TEXT (--schema SCHEMA | --question TEXT) [other flags]"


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
    add("--schema", help=picking.HELP)
    add("--question", metavar="TEXT", help="a decision: yes or no, or among --choices")
    add("--choices", nargs="+", metavar="CHOICE", help="the options, or a .choice file")
    add("--max-tokens", type=remote.positive, metavar="N", help="the budget of each answer")
    add("--temperature", type=float, metavar="T", help="(default: 0)")
    add("--extra-body", type=_object, metavar="JSON", default={}, help="more fields of a request")
    picking.add_arguments(group)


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
