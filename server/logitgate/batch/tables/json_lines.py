"""JSON Lines: an object on each line, whose keys are the columns."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import RawIOBase
from pathlib import Path
from typing import Any

from logitgate.batch.tables.base import (
    OptionalColumn,
    ReadOptions,
    Record,
    Table,
    WriteRow,
    count_records,
    encoding_of,
    matches,
    reading_text,
    text_writer,
)
from logitgate.errors import LogitgateError

_DECODE = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
_COLON = re.compile(r"\s*:\s*")


def members_of(text: str) -> dict[str, str]:
    """Each key with the text of its value. `text` must be a valid object."""
    members, end = {}, 0
    while (start := text.find('"', end)) >= 0:
        key, end = _DECODE(text, start)
        colon = _COLON.match(text, end)
        assert colon
        _, end = _DECODE(text, colon.end())
        members[key] = text[colon.end() : end]
    return members


class JsonLinesTable(Table):
    takes = ("encoding",)

    def __init__(self, path: Path, wanted: Sequence[str], options: ReadOptions) -> None:
        self._path, self._wanted, self._options = path, wanted, options
        self.names: set[str] = set()
        self.total = count_records(path, self.records())
        for name in wanted:
            if not matches(name, names := sorted(self.names)):
                raise LogitgateError(f"{path} has no key {name!r}. Its keys are {names[:30]}")

    def records(self) -> Iterator[Record]:
        for record in read_objects(self._path, self._options):
            yield record if record.fault else self._with_texts(record)

    @contextmanager
    def writing(self, output: RawIOBase, added: Sequence[str]) -> Iterator[WriteRow]:
        file = text_writer(output)
        keys = [json.dumps(name, ensure_ascii=False) for name in added]

        def write(record: Record, cells: Sequence[str | None]) -> None:
            """The line's own text is kept, so that its numbers keep their digits."""
            members = [f"{key}: {cell}" for key, cell in zip(keys, cells, strict=True) if cell]
            own = record.original[1:-1].strip()
            file.write(f"{{{', '.join(filter(None, [own, *members]))}}}\n")

        yield write

    def _with_texts(self, record: Record) -> Record:
        members = members_of(record.original)
        self.names.update(keys := list(members))
        texts = {}
        for name in self._wanted:
            if len(places := matches(name, keys)) == 1:
                texts[name] = _text_of(members[keys[places[0]]])
            elif not isinstance(name, OptionalColumn):
                fault = f"It has {'several keys like' if places else 'no key'} {name!r}"
                return record._replace(fault=f"{fault}. Its keys are {keys[:30]}.")
        return record._replace(texts=texts)


def read_objects(path: Path, options: ReadOptions) -> Iterator[Record]:
    """Each `original` is an object's text. A line that is none is wrapped in one."""
    with reading_text(path, encoding_of(path, options)) as file:
        for number, line in enumerate(file, 1):
            if not (text := line.strip().removeprefix("\ufeff")):  # joined files have several marks
                continue
            if number == 1 and text.startswith("["):
                raise LogitgateError(f"{path} is a JSON array. Put one object on each line")
            if fault := _fault_in(text):
                yield Record(number, json.dumps({"line": text}, ensure_ascii=False), fault=fault)
            else:
                yield Record(number, text)


def _fault_in(text: str) -> str | None:
    try:
        value: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        return f"It is not one whole JSON object ({str(error).replace('line 1 ', '')})."
    return None if isinstance(value, dict) else "It is JSON, but no object."


def _text_of(member: str) -> str:
    """Numbers are spelled as in the file, and nested text without its escapes."""
    if member[0] in "[{":
        return json.dumps(json.loads(member), ensure_ascii=False)
    if member in ("null", "NaN"):  # pandas has the latter for a missing value
        return ""
    return str(json.loads(member)) if member[0] == '"' else member
