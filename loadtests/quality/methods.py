"""The ways to ask a task's question, and how their answers are judged."""

import asyncio
import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from loadtests.client import ask_all, chat_body
from loadtests.quality.data import Classification, Extraction
from loadtests.workloads import one_of, record
from logitgate.batch.thresholds import Judged

_COPY = "Copy each field's value from the request. Use null where it has none."


class Result(NamedTuple):
    method: str
    answers: list[Judged]
    """One for each label or value that was given."""
    wanted: int
    """How many the data has."""
    seconds: float
    """For one row."""
    verbatim: float | None = None


@dataclass(frozen=True)
class Asker:
    urls: Mapping[str, str]
    users: int
    instruction: str
    """For a classification."""

    def classify(self, task: Classification) -> Iterator[Result]:
        yield self._by_enum("Stock vLLM, an enum", "vllm", task, logprobs=True)
        yield self._by_enum("An enum", "logitgate", task, confidence=True)
        yield self._by_decision("A decision, uncorrected", task, prior_correction=0)
        yield self._by_decision("A decision", task)

    def extract(self, task: Extraction) -> Iterator[Result]:
        text = {"type": ["string", "null"]}
        yield self._by_schema("Stock vLLM, strings", "vllm", task, text, logprobs=True)
        yield self._by_schema("Strings", "logitgate", task, text, confidence=True)
        quote = text | {"x-quote": True}
        yield self._by_schema("Quotes", "logitgate", task, quote, confidence=True)

    def _by_enum(self, method: str, server: str, task: Classification, **fields: Any) -> Result:
        schema = record(label=one_of(*task.labels))
        bodies = [_chat(self.instruction, row.text, schema, fields) for row in task.rows]
        replies, seconds = self._ask(server, bodies, "chat/completions")
        found = [_values(reply).get("label", (None, 0)) for reply in replies]
        pairs = zip(found, task.rows, strict=True)
        answers = [Judged(confidence, label == row.label) for (label, confidence), row in pairs]
        return Result(method, answers, len(answers), seconds)

    def _by_decision(self, method: str, task: Classification, **fields: Any) -> Result:
        choices = [{"value": label} for label in task.labels]
        question = {"type": "choice", "instructions": self.instruction, "choices": choices}
        # With a salt of its own, so that the prefix cache does not have the rows already.
        fields |= {"questions": [question], "cache_salt": str(time.time_ns())}
        bodies = [{"input": row.text, **fields} for row in task.rows]
        replies, seconds = self._ask("logitgate", bodies, "decisions")
        pairs = zip((reply["answers"][0] for reply in replies), task.rows, strict=True)
        answers = [Judged(each["confidence"], each["choice"] == row.label) for each, row in pairs]
        return Result(method, answers, len(answers), seconds)

    def _by_schema(
        self, method: str, server: str, task: Extraction, slot: Any, **fields: Any
    ) -> Result:
        schemas = {key: record(**dict.fromkeys(names, slot)) for key, names in task.slots.items()}
        bodies = [_chat(_COPY, row.text, schemas[row.intent], fields) for row in task.rows]
        replies, seconds = self._ask(server, bodies, "chat/completions")
        answers, verbatim = [], 0
        for row, reply in zip(task.rows, replies, strict=True):
            for name, (value, confidence) in _values(reply).items():
                is_right = value.strip().lower() == (row.slots.get(name) or "").lower()
                answers.append(Judged(confidence, is_right))
                verbatim += value in row.text
        wanted = sum(bool(value) for row in task.rows for value in row.slots.values())
        return Result(method, answers, wanted, seconds, verbatim / max(len(answers), 1))

    def _ask(self, server: str, bodies: Sequence[Any], route: str) -> tuple[list[Any], float]:
        """The first body goes ahead, untimed. It pays for a compile or a prior."""
        replies = asyncio.run(ask_all(self.urls[server], bodies[:1], 1, route))
        began = time.perf_counter()
        replies += asyncio.run(ask_all(self.urls[server], bodies[1:], self.users, route))
        seconds = (time.perf_counter() - began) / max(len(bodies) - 1, 1)
        if refused := [reply for reply in replies if reply.is_error]:
            raise SystemExit(f"{server} answered {refused[0].status_code}: {refused[0].text:.300}")
        return [reply.json() for reply in replies], seconds


def _chat(instruction: str, text: str, schema: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    body = chat_body(text, schema, temperature=0, max_tokens=400, **fields)
    return body | {"messages": [{"role": "system", "content": instruction}, *body["messages"]]}


def _values(reply: Any) -> dict[str, tuple[str, float]]:
    """Those that are not empty, each with its confidence. Broken JSON has none."""
    choice = reply["choices"][0]
    try:
        values = json.loads(choice["message"]["content"])
    except ValueError:
        return {}
    return {name: (v, _confidence(choice, name)) for name, v in values.items() if v}


def _confidence(choice: Any, name: str) -> float:
    """For stock vLLM, the product over the tokens of the value."""
    if "confidence" in choice:
        return float(choice["confidence"]["/" + name.replace("~", "~0").replace("/", "~1")])
    text, key = choice["message"]["content"], json.dumps(name, ensure_ascii=False)
    if not (found := re.search(re.escape(key) + r'\s*:\s*"', text)):
        return 0
    start = found.end() - 1
    end, total, place = json.JSONDecoder().raw_decode(text, start)[1], 0.0, 0
    for token in choice["logprobs"]["content"]:
        before, place = place, place + len(token["token"])
        total += token["logprob"] if place > start + 1 and before < end else 0
    return math.exp(total)
