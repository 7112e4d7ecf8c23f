"""The kinds of request in mixed traffic, each with a judge that uses none of the product's code."""

import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from jsonschema import Draft202012Validator

from loadtests.client import chat_body
from loadtests.workloads import BOOLEAN, VARIED, array, integer, one_of, record, text, ticket

Message = dict[str, Any]


@dataclass(frozen=True)
class Case:
    body: dict[str, Any] | bytes
    accepts: Callable[[Message], bool] = lambda message: True
    status: int = 200
    leaves_after: int | None = None
    """The number of chunks after which the client disconnects."""


_SUMS = 'root ::= term ("+" term)*\nterm ::= [1-9] [0-9]? | "(" root ")"'
_CODE = "[A-Z]{2,3}-[0-9]{3,5}"
_TOOLS = {
    "refund": record(order=integer(1, 9999)),
    "escalate": record(team=one_of("billing", "shipping"), urgent=BOOLEAN),
}
_SHORT_SCHEMAS = [VARIED[index] for index in (3, 4, 5, 7, 8, 9, 10)]


def _chat(rng: random.Random, **fields: Any) -> dict[str, Any]:
    messages = [{"role": "user", "content": ticket(rng.randrange(40))}]
    return {"messages": messages, "max_tokens": 16, "seed": rng.getrandbits(31), **fields}


def _is_instance(schema: Any, written: str) -> bool:
    formats = Draft202012Validator.FORMAT_CHECKER
    try:
        return Draft202012Validator(schema, format_checker=formats).is_valid(json.loads(written))
    except ValueError:
        return False


def _is_sum(written: str) -> bool:
    reduced, count = re.subn("[1-9][0-9]?", "1", written)
    while count:
        reduced, count = re.subn(r"1\+1|\(1\)", "1", reduced)
    return reduced == "1"


def _under_schema(rng: random.Random, schema: Any, name: str, **fields: Any) -> Case:
    body = _chat(rng, max_tokens=rng.randint(22, 30), **fields)
    body["response_format"] = chat_body("", schema)["response_format"]
    body["response_format"]["json_schema"]["name"] = name
    return Case(body, lambda message: _is_instance(schema, message["content"]))


def free(rng: random.Random) -> Case:
    return Case(_chat(rng, min_tokens=2, n=rng.choice((1, 1, 2))), lambda m: bool(m["content"]))


def cached_schema(rng: random.Random) -> Case:
    index = rng.randrange(len(_SHORT_SCHEMAS))
    return _under_schema(rng, _SHORT_SCHEMAS[index], f"known-{index}")


def new_schema(rng: random.Random) -> Case:
    label = rng.randrange(10**6)
    tags = array(one_of("a", "b", "c"), minItems=1) | {"uniqueItems": True}
    value = rng.choice([integer(0, label), text(rng.randint(3, 20)), tags])
    schema = record(**{f"n{label}": value, "ok": BOOLEAN})
    return _under_schema(rng, schema, f"new-{label}", show_schema=False)


def grammar(rng: random.Random) -> Case:
    return Case(_chat(rng, grammar=_SUMS), lambda message: _is_sum(message["content"]))


def regex(rng: random.Random) -> Case:
    return Case(_chat(rng, regex=_CODE), lambda m: bool(re.fullmatch(_CODE, m["content"])))


def tools(rng: random.Random) -> Case:
    listed = [
        {"type": "function", "function": {"name": name, "parameters": schema}}
        for name, schema in _TOOLS.items()
    ]

    def accepts(message: Message) -> bool:
        calls = [call["function"] for call in message.get("tool_calls") or ()]
        valid = (_is_instance(_TOOLS.get(call["name"], False), call["arguments"]) for call in calls)
        return bool(calls) and all(valid)

    fields = {"tool_choice": "required", "parallel_tool_calls": False, "on_length": "close"}
    return Case(_chat(rng, tools=listed, max_tokens=60, **fields), accepts)


def stream(rng: random.Random) -> Case:
    case = rng.choice([free, cached_schema, grammar, tools])(rng)
    assert isinstance(case.body, dict)
    return replace(case, body=case.body | {"stream": True})


def disconnect(rng: random.Random) -> Case:
    return replace(stream(rng), leaves_after=rng.randint(1, 3))


def bad_input(rng: random.Random) -> Case:
    bodies: list[dict[str, Any] | bytes] = [
        b'{"messages": [',
        b"[" * 50_000,
        b'{"messages": [{"role": "user", "content": "\\ud800"}]}',
        b'{"messages": [{"role": "user", "content": "a"}], "temperature": NaN}',
        _chat(rng, n=10_000),
        _chat(rng, regex=f"({rng.random()}"),
        _chat(rng, grammar=f"root ::= missing{rng.randrange(999)}"),
        _chat(rng, choice=[str(number) for number in range(10_001)]),
        chat_body("a", {"type": "float"}),
        chat_body("a", record(name=text(900, 800)), max_tokens=2),
    ]
    return Case(rng.choice(bodies), status=400)


MIX = {
    free: 3,
    cached_schema: 4,
    new_schema: 3,
    grammar: 2,
    regex: 1,
    tools: 2,
    stream: 3,
    disconnect: 1,
    bad_input: 1,
}


def draw(rng: random.Random) -> tuple[str, Case]:
    (kind,) = rng.choices(list(MIX), list(MIX.values()))
    return kind.__name__, kind(rng)
