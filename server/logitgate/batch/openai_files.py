"""The job of an OpenAI batch file, each of whose lines is a whole request."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from io import RawIOBase
from pathlib import Path
from typing import Any

from logitgate.batch.runner import RowResult, WriteResult
from logitgate.batch.tables.base import ReadOptions, Record, count_records, text_writer
from logitgate.batch.tables.json_lines import read_objects
from logitgate.client import bodies
from logitgate.client.servers import Servers, body_of
from logitgate.errors import LogitgateError, ReplyError

_ROUTES = (bodies.CHAT, bodies.COMPLETIONS, bodies.RESPONSES, bodies.DECISIONS)


class OpenAiBatch:
    def __init__(self, path: Path, options: ReadOptions, fields: dict[str, Any]) -> None:
        """`fields` replace those of every body."""
        self._path, self._options, self._fields = path, options, fields
        self.facts: dict[str, Any] = {"an option": fields}
        self.models: set[str] = set()
        self.flaw: str | None = None
        try:
            self.total = count_records(path, self._surveyed())
        except sqlite3.Error as error:
            message = f"cannot keep the ids of {path} in a temporary file: {error}"
            raise LogitgateError(message) from error

    def records(self) -> Iterator[Record]:
        for record in read_objects(self._path, self._options):
            line = json.loads(record.original)
            yield Record(record.number, line, fault=record.fault or _fault_in(line))

    async def ask(self, servers: Servers, record: Record) -> RowResult:
        reply = await servers.send(_route_of(record.original), self._body_of(record))
        response = {
            "status_code": reply.status_code,
            "request_id": reply.headers.get("x-request-id"),
        }
        try:
            return RowResult(response | {"body": body_of(reply)})
        except ReplyError as error:
            with suppress(ValueError):
                return RowResult.failure(error, response | {"body": reply.json()})
            return RowResult.failure(error)

    def objection_to(self, reply: Any) -> None:
        """A reply is written whole."""

    def models_of(self, record: Record, reply: Any) -> tuple[Any, Any]:
        return self._body_of(record).get("model"), reply["body"].get("model")

    @contextmanager
    def writing(self, output: RawIOBase) -> Iterator[WriteResult]:
        file = text_writer(output)

        def write(record: Record, result: RowResult) -> bool:
            code = "invalid_request" if record.fault else "no_reply"
            line = {
                "id": f"batch_req_{record.number}",
                "custom_id": record.original.get("custom_id"),
                "response": result.reply,
                "error": None if result.reply else {"code": code, "message": result.error},
            }
            file.write(json.dumps(line, ensure_ascii=False) + "\n")
            return result.error is None and _is_doubtful(result.reply["body"])

        yield write

    def _body_of(self, record: Record) -> dict[str, Any]:
        return {**record.original["body"], **self._fields}

    def _surveyed(self) -> Iterator[Record]:
        """The ids wait in a temporary file, so that memory does not grow with their number."""
        with closing(sqlite3.connect("")) as seen:
            seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, line INTEGER)")
            for record in self.records():
                if "custom_id" in record.original and not self.flaw:
                    self.flaw = self._repetition(record, seen)
                if not record.fault and (model := self._body_of(record).get("model")):
                    self.models.add(str(model))
                yield record

    def _repetition(self, record: Record, seen: sqlite3.Connection) -> str | None:
        custom_id = json.dumps(record.original["custom_id"])
        for [first] in seen.execute("SELECT line FROM ids WHERE id = ?", [custom_id]):
            return (
                f"{self._path}: lines {first} and {record.number} both have the custom_id "
                f"{custom_id:.80}, so their answers cannot be told apart. Give each its own"
            )
        seen.execute("INSERT INTO ids VALUES (?, ?)", [custom_id, record.number])
        return None


def _route_of(line: dict[str, Any]) -> str:
    """Azure's files leave out the /v1."""
    return "/v1" + str(line.get("url")).removeprefix("/v1")


def _fault_in(line: dict[str, Any]) -> str | None:
    if not (isinstance(line.get("body"), dict) and "custom_id" in line):
        return "With no --prompt, a line is a request with a custom_id, a url and a body."
    if _route_of(line) not in _ROUTES or line.get("method", "POST") != "POST":
        return f"It must be a POST to one of {', '.join(_ROUTES)}."
    return "A batch cannot stream." if line["body"].get("stream") else None


def _is_doubtful(body: dict[str, Any]) -> bool:
    endings = body.get("choices") or [body]
    return any(each.get("overruled") or each.get("closed_at") is not None for each in endings)
