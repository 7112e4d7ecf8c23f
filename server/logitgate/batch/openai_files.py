"""The job of an OpenAI batch file, each of whose lines is a whole request."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from logitgate.batch.running import RowResult, WriteResult
from logitgate.batch.tables.base import ReadOptions, Record, count_records
from logitgate.batch.tables.json_lines import read_objects, writing_lines
from logitgate.client import bodies
from logitgate.client.servers import Servers, body_of
from logitgate.errors import ReplyError

_ROUTES = (bodies.CHAT, bodies.COMPLETIONS, bodies.RESPONSES, bodies.DECISIONS)


class OpenAiBatch:
    def __init__(self, path: Path, options: ReadOptions, fields: dict[str, Any]) -> None:
        """`fields` replace those of every body."""
        self._path, self._options, self._fields = path, options, fields
        self.facts: dict[str, Any] = {"an option": fields}
        self.total = count_records(path, self.records())

    def records(self) -> Iterator[Record]:
        for record in read_objects(self._path, self._options):
            line = json.loads(record.original)
            yield Record(record.number, line, fault=record.fault or _fault_in(line))

    async def ask(self, servers: Servers, record: Record) -> RowResult:
        reply = await servers.send(record.original["url"], record.original["body"] | self._fields)
        response = {
            "status_code": reply.status_code,
            "request_id": reply.headers.get("x-request-id"),
        }
        try:
            return RowResult(response | {"body": body_of(reply)})
        except ReplyError as error:
            with suppress(ValueError):
                return RowResult(response | {"body": reply.json()}, str(error))
            return RowResult(error=str(error))

    def objection_to(self, reply: Any) -> None:
        """A reply is written whole."""

    @contextmanager
    def writing(self, path: Path) -> Iterator[WriteResult]:
        def write(record: Record, result: RowResult) -> bool:
            code = "invalid_request" if record.fault else "no_reply"
            line = {
                "id": f"batch_req_{record.number}",
                "custom_id": record.original.get("custom_id"),
                "response": result.reply,
                "error": None if result.reply else {"code": code, "message": result.error},
            }
            print(json.dumps(line, ensure_ascii=False), file=file)
            return result.error is None and _is_doubtful(result.reply["body"])

        with writing_lines(path) as file:
            yield write


def _fault_in(line: dict[str, Any]) -> str | None:
    if not (isinstance(line.get("body"), dict) and "custom_id" in line):
        return "With no --prompt, a line is a request with a custom_id, a url and a body."
    if line.get("url") not in _ROUTES or line.get("method", "POST") != "POST":
        return f"It must be a POST to one of {', '.join(_ROUTES)}."
    return "A batch cannot stream." if line["body"].get("stream") else None


def _is_doubtful(body: dict[str, Any]) -> bool:
    endings = body.get("choices") or [body]
    return any(each.get("overruled") or each.get("closed_at") is not None for each in endings)
