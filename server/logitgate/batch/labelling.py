"""The job of adding a model's answer to each row of a table."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from logitgate.batch.journal import Restated
from logitgate.batch.labels import Label, Labeller
from logitgate.batch.prompt_template import PromptTemplate
from logitgate.batch.running import RowResult, WriteResult
from logitgate.batch.tables.base import Record, Table, WriteBytes, folded
from logitgate.client import bodies
from logitgate.client.results import place_of
from logitgate.client.servers import Servers
from logitgate_grammar.pointers import json_pointer


class Review(NamedTuple):
    below: float = 0
    fields: Sequence[str] = ()
    """Those whose confidence counts. By default, all do."""

    def reasons(self, label: Label) -> list[str]:
        return label.doubts + [
            f"unsure: {place_of(pointer)} has probability {chance:.3g}"
            for pointer, chance in label.confidence.items()
            if chance < self.below and self._counts(pointer)
        ]

    def _counts(self, pointer: str) -> bool:
        within = (f"{pointer}/".startswith(f"{json_pointer(name)}/") for name in self.fields)
        return not self.fields or any(within)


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
        if not any(map(str.strip, record.texts.values())):  # the model would make something up
            return RowResult(error=f"It has nothing in {' or '.join(map(repr, record.texts))}.")
        messages = bodies.messages(self._template.fill(record.texts), self._system)
        reply = await servers.post(self._labeller.path, self._labeller.body(messages))
        return RowResult(reply, self.objection_to(reply))

    def objection_to(self, reply: Any) -> str | None:
        longest = max(len(cell or "") for cell in self._labeller.label(reply).cells)
        if longest > self._table.longest_cell:
            return f"Its answer has {longest:,} characters, which is more than a cell can hold."
        return self._labeller.objection_to(reply)

    def models_of(self, record: Record, reply: Any) -> tuple[Any, Any]:
        return self._model, reply.get("model")

    @contextmanager
    def writing(self, output: WriteBytes) -> Iterator[WriteResult]:
        added = [*self._labeller.columns, "review", "error"]

        def write(record: Record, result: RowResult) -> bool:
            if result.error is not None:
                write_row(record, [*[None] * (len(added) - 1), _as_cell(result.error)])
                return False
            label = self._labeller.label(result.reply)
            reasons = self._review.reasons(label)
            write_row(record, [*label.cells, _as_cell("; ".join(reasons)), None])
            return bool(reasons)

        with self._table.writing(output, _apart(added, self._table.names)) as write_row:
            yield write


def _asked_by(labeller: Labeller) -> list[Any]:
    request = labeller.body([])
    request.pop("model", None)  # a fact of its own, named here or not
    return [request, labeller.source]


def _as_cell(text: str) -> str | None:
    return json.dumps(text, ensure_ascii=False) if text else None


def _apart(added: Iterable[str], names: Collection[str]) -> list[str]:
    """No column of the input is replaced, and no two have the same name."""
    taken, apart = set(map(folded, names)), list[str]()
    for name in added:
        while folded(name) in taken or name in apart:
            name = f"model_{name}"
        apart.append(name)
    return apart
