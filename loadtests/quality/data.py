"""Reads a folder of labelled JSON Lines. docs/performance.md has the format."""

import json
import lzma
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, StrictStr, ValidationError


class DataError(Exception):
    pass


class Row(BaseModel):
    text: StrictStr


class Labelled(Row, coerce_numbers_to_str=True):
    label: str


class Slotted(Row, coerce_numbers_to_str=True):
    slots: dict[str, str | None]
    intent: str = ""
    """Rows with the same one are asked for the same slots."""


T = TypeVar("T")
R = TypeVar("R", bound=Row)


class Classification(NamedTuple):
    name: str
    rows: list[Labelled]
    labels: list[str]


class Extraction(NamedTuple):
    name: str
    rows: list[Slotted]
    slots: dict[str, list[str]]
    """Their names, for each intent."""


class Draw(NamedTuple):
    items: int
    labels: int
    seed: int


def tasks_in(folder: Path, draw: Draw) -> list[Classification | Extraction]:
    """Raises DataError."""
    tasks = []
    for path in sorted(path for path in folder.glob("*") if path.is_file()):
        if task := _task(path, draw):
            tasks.append(task)
        else:
            print(f"Skipped {path.name}: no JSON Lines with a label or slots.", file=sys.stderr)
    if not tasks:
        raise DataError(f"{folder} is no folder with a .jsonl file of labelled rows.")
    return tasks


def _task(path: Path, draw: Draw) -> Classification | Extraction | None:
    if not path.name.lower().endswith((".jsonl", ".jsonl.xz")):
        return None
    name, rng = path.name, random.Random(draw.seed)
    match next(_values(path), None):
        case _, {"label": _}:
            labelled = _rows(path, Labelled)
            labels = _some(sorted({row.label for row in labelled}), draw.labels, rng)
            if len(labels) < 2:
                raise DataError(f"{path} has only one label, so there is nothing to choose.")
            labelled = [row for row in labelled if row.label in labels]
            return Classification(name, _some(labelled, draw.items, rng), labels)
        case _, {"slots": _}:
            slotted, names = _rows(path, Slotted), dict[str, list[str]]()
            for row in slotted:
                names[row.intent] = list(dict.fromkeys([*names.get(row.intent, ()), *row.slots]))
            return Extraction(name, _some(slotted, draw.items, rng), names)
    return None


def _some(items: list[T], most: int, rng: random.Random) -> list[T]:
    return rng.sample(items, min(most, len(items)))


def _rows(path: Path, kind: type[R]) -> list[R]:
    rows = []
    for number, value in _values(path):
        try:
            rows.append(kind.model_validate(value))
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(f", {name}" for name in fault["loc"][:1])
            raise DataError(f"{path}, line {number}{place}: {fault['msg']}.") from error
    return rows


def _values(path: Path) -> Iterator[tuple[int, object]]:
    """With the numbers of their lines."""
    opened = lzma.open if path.suffix.lower() == ".xz" else open
    try:
        with opened(path, "rt", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield number, json.loads(line)
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {number}: it is not JSON in UTF-8 ({error.msg}).") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8. Save it in that encoding.") from error
    except (lzma.LZMAError, EOFError) as error:
        raise DataError(f"{path} is no whole xz file.") from error
