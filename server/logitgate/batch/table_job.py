"""The job of adding a model's answer to each row of a table."""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import RawIOBase
from typing import Any, NamedTuple

from logitgate.batch.labellers import Label, Labeller
from logitgate.batch.output import Restated
from logitgate.batch.runner import RowResult, WriteResult
from logitgate.batch.tables.base import Record, Table, folded
from logitgate.batch.thresholds import Truth
from logitgate.client import bodies
from logitgate.client.results import place_of
from logitgate.client.servers import Servers
from logitgate.errors import LogitgateError

_NAME = r'[^{}"\n]*[^{}"\s][^{}"\n]*'
"""With no quotation marks, so that an example of JSON stays text."""
_PLACEHOLDER = re.compile(rf"\{{(?P<literal>\{{{_NAME}\}})\}}|\{{(?P<column>{_NAME})\}}")


class PromptTemplate:
    def __init__(self, text: str) -> None:
        self.text = text
        named = (found["column"] for found in _PLACEHOLDER.finditer(text))
        self.columns = list(dict.fromkeys(filter(None, named)))
        if not self.columns:
            raise LogitgateError(
                "--prompt names no column. Write one in single braces, like {text}"
            )

    @property
    def has_words(self) -> bool:
        """Whether it has any of its own, beside the cells'."""
        return any(map(str.isalnum, self.fill(dict.fromkeys(self.columns, ""))))

    def fill(self, cells: Mapping[str, str]) -> str:
        return _PLACEHOLDER.sub(lambda m: m["literal"] or _tidied(cells[m["column"]]), self.text)

    def locate(self, cells: Mapping[str, str], start: int, end: int) -> tuple[int, int, str] | None:
        """The offsets in a cell of a stretch of the filled prompt, and that cell's column."""
        shift = 0
        for found in _PLACEHOLDER.finditer(self.text):
            shown, at = found["literal"] or _tidied(cells[found["column"]]), found.start() + shift
            if found["column"] and at <= start and end <= at + len(shown):
                cell = cells[found["column"]]
                return (
                    _untidied(cell, start - at, False),
                    _untidied(cell, end - at, True),
                    found["column"],
                )
            shift += len(shown) - len(found[0])
        return None


def _untidied(cell: str, offset: int, is_end: bool) -> int:
    """The place in the cell itself, which may have more blanks, CRs and combining marks."""

    def shown_before(place: int) -> int:
        return len(_tidied(cell[:place] + ".")) - 1

    last = bisect_right(range(len(cell) + 1), offset, key=shown_before) - 1
    return len(cell[:last].rstrip()) if is_end else last


def _tidied(cell: str) -> str:
    """So that the answer does not depend on the program that saved the file."""
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", cell).strip())


class Review(NamedTuple):
    thresholds: Mapping[str, float]
    """By field."""
    shows_scores: bool
    truth: Truth

    def reasons(self, label: Label) -> list[str]:
        """A threshold for a field holds within it, whatever that for the whole answer is."""
        limits: dict[str, float] = {}
        for field in sorted(self.thresholds, key=lambda field: label.pointers[field]):
            limits |= dict.fromkeys(label.confidences_in(field), self.thresholds[field])
        return label.doubts + [
            f"unsure: {place_of(pointer)} has probability {chance:.3g}"
            for pointer, chance in label.confidence.items()
            if chance < limits.get(pointer, 0)
        ]


class Labelling:
    flaw: str | None = None

    def __init__(
        self,
        table: Table,
        template: PromptTemplate,
        system: str | None,
        labeller: Labeller,
        review: Review,
    ) -> None:
        self._table, self._template, self._system = table, template, system
        self._labeller, self._review = labeller, review
        self._scored = labeller.fields if review.shows_scores else []
        self._quoted = labeller.quoted if review.shows_scores else []
        self._places = ["start", "end", *["column"] * (len(template.columns) > 1)]
        self.total = table.total
        self.records = table.records
        self._model = labeller.body([]).get("model")
        self.models = {str(self._model)} if self._model else set()
        asked = Restated(_asked_by(labeller), _asked_by(labeller.as_formerly()))
        self.facts = {
            "the prompt": [template.text, system],
            "the schema or the question, or an option,": asked,
        }

    async def ask(self, servers: Servers, record: Record) -> RowResult:
        columns = self._template.columns
        if not any(record.texts[name].strip() for name in columns):  # the model would make it up
            return RowResult(error=f"It has nothing in {' or '.join(map(repr, columns))}.")
        messages = bodies.messages(self._template.fill(record.texts), self._system)
        reply = await servers.post(self._labeller.path, self._labeller.body(messages))
        return RowResult(reply, self.objection_to(reply))

    def objection_to(self, reply: Any) -> str | None:
        if longest := self._overlong(self._labeller.label(reply)):
            return f"Its answer has {longest:,} characters, which is more than a cell can hold."
        return self._labeller.objection_to(reply)

    def _overlong(self, label: Label) -> int:
        longest = max(len(cell or "") for cell in label.cells.values())
        return longest if longest > self._table.longest_cell else 0

    def models_of(self, record: Record, reply: Any) -> tuple[Any, Any]:
        return self._model, reply.get("model")

    @contextmanager
    def writing(self, output: RawIOBase) -> Iterator[WriteResult]:
        scores = [f"{field}_confidence" for field in self._scored]
        scores += [f"{field}_{place}" for field in self._quoted for place in self._places]
        added = [*self._labeller.columns, *scores, "review", "error"]

        def write(record: Record, result: RowResult) -> bool:
            label = self._labeller.label(result.reply) if result.reply else None
            self._review.truth.add(record.texts, None if result.error else label)
            if label is None or self._overlong(label):
                write_row(record, [*[None] * (len(added) - 1), _as_cell(result.error)])
                return False
            reasons = self._review.reasons(label)
            notes = [*self._scores(record, label), "; ".join(reasons), result.error]
            write_row(record, [*label.cells.values(), *map(_as_cell, notes)])
            return bool(reasons)

        with self._table.writing(output, _apart(added, self._table.names)) as write_row:
            yield write

    def _scores(self, record: Record, label: Label) -> Iterator[str | float | None]:
        for field in self._scored:
            yield label.confidence_of(field) if label.confidences_in(field) else None
        for field in self._quoted:
            quote, place = label.quotes.get(label.pointers[field]), None
            if quote and quote.passage == bool(self._system):
                place = self._template.locate(record.texts, quote.start, quote.end)
            yield from (place or (None, None, None))[: len(self._places)]


def _asked_by(labeller: Labeller) -> list[Any]:
    request = labeller.body([])
    request.pop("model", None)  # a fact of its own, named here or not
    return [request, labeller.source]


def _as_cell(value: str | float | None) -> str | None:
    return None if value in (None, "") else json.dumps(value, ensure_ascii=False)


def _apart(added: Iterable[str], names: Collection[str]) -> list[str]:
    """No column of the input is replaced, and no two have the same name."""
    taken, apart = set(map(folded, names)), list[str]()
    for name in added:
        while folded(name) in taken or name in apart:
            name = f"model_{name}"
        apart.append(name)
    return apart
