"""The log: one line for each event, as text or JSON, tagged with its request's id.

Nothing that a client wrote belongs in it, apart from a request id of a safe form.
"""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Literal

LogFormat = Literal["text", "json"]

access = logging.getLogger("logitgate.access")

request_fields: ContextVar[dict[str, Any]] = ContextVar("request_fields")
"""What the access log will say of the request at hand."""


def note(**fields: Any) -> None:
    request_fields.get({}).update(fields)


def tally(**counts: int) -> None:
    fields = request_fields.get({})
    fields.update({name: fields.get(name, 0) + count for name, count in counts.items()})


def log_config(level: str, log_format: LogFormat) -> dict[str, Any]:
    """For `logging.config.dictConfig`, and plain enough to be saved as JSON."""
    formatter = JsonFormatter if log_format == "json" else TextFormatter
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": f"{__name__}.{formatter.__name__}"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"level": level.upper(), "handlers": ["stderr"]},
        "loggers": {access.name: {"level": "INFO"}},
    }


def describe_fault(error: BaseException) -> str:
    """Its type and traceback. Its message may quote a prompt, so that shows only in debug logs."""
    if logging.getLogger().isEnabledFor(logging.DEBUG):
        return "".join(traceback.format_exception(error))
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = {"time": _time(record), "level": record.levelname.lower(), "logger": record.name}
        return json.dumps({**head, "message": super().format(record), **_fields(record)})


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        pairs = (f"{name}={value}" for name, value in _fields(record).items())
        return " ".join([_time(record), record.levelname, super().format(record), *pairs])


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = request_fields.get({})
    if record.name == access.name or not fields:
        return fields
    return {"request_id": fields["request_id"]}
