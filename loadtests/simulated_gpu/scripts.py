"""What the simulated model answers. Schemas are as pydantic writes them, with few bounds."""

import json
import random
import re
from functools import cache
from typing import Any

CASES = 2000
CASE = re.compile(rb"Case ([a-z]+)-(\d+)\.")


def record(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def one_of(values: str) -> dict[str, Any]:
    return {"type": "string", "enum": values.split()}


TEXT, INTEGER, NUMBER, BOOLEAN = (
    {"type": kind} for kind in ("string", "integer", "number", "boolean")
)
SCHEMAS = {
    "classify": record(
        ticket_category=one_of("billing_problem delivery_problem damaged_product account_access"),
        customer_sentiment=one_of("positive neutral negative"),
        refund_requested=BOOLEAN,
        requires_human_review=BOOLEAN,
        responsible_department=one_of("customer_care warehouse_logistics finance_office"),
        preferred_reply_channel=one_of("email_message phone_call"),
    ),
    "extract": record(
        invoice_number=INTEGER,
        supplier_name=TEXT,
        line_items={
            "type": "array",
            "items": record(description=TEXT, quantity=INTEGER, unit_price=NUMBER),
        },
        currency_code=one_of("EUR USD GBP"),
        already_paid=BOOLEAN,
    ),
    "prose": record(reasoning=TEXT, final_answer=TEXT),
}
WORKLOADS = [*SCHEMAS, "copy", "fresh", "unrelated"]
"""`copy` is `extract` with its values in the prompt.

The last two have a new schema each time: `extract` with another enum value, and a random one.
"""
WORDS_IN = {"reasoning": 180, "final_answer": 20}
_UNRELATED_CHARACTERS = range(300, 520)
"""About as many tokens as an answer of `extract` has."""


@cache
def _words() -> list[str]:
    """Some thousands of English words that every Python has."""
    from pydoc_data.topics import topics

    return re.findall(r"\b[a-z]{2,12}\b", " ".join(topics.values()))


@cache
def _distinct_words() -> list[str]:
    return sorted(set(_words()))


def _names(count: int, chance: random.Random) -> list[str]:
    words = _distinct_words()
    names = ("_".join(chance.choices(words, k=chance.randint(1, 2))) for _ in range(count))
    return list(dict.fromkeys(names))


def _schema(depth: int, chance: random.Random) -> dict[str, Any]:
    """A random one, with at most `depth` levels of containers."""
    match chance.choice(["plain"] * 4 + ["enum", "nullable"] + ["object", "array"] * depth):
        case "object":
            keys = _names(chance.randint(1, 4), chance)
            return record(**{key: _schema(depth - 1, chance) for key in keys})
        case "array":
            return {"type": "array", "items": _schema(depth - 1, chance)}
        case "enum":
            return {"type": "string", "enum": _names(chance.randint(2, 6), chance)}
        case "nullable":
            return {"anyOf": [chance.choice([TEXT, INTEGER, NUMBER]), {"type": "null"}]}
    return chance.choice([TEXT, TEXT, INTEGER, NUMBER, BOOLEAN])


def _value(schema: Any, name: str, chance: random.Random) -> Any:
    if "enum" in schema:
        return chance.choice(schema["enum"])
    if "anyOf" in schema:
        return _value(chance.choice(schema["anyOf"]), name, chance)
    match schema["type"]:
        case "null":
            return None
        case "object":
            return {key: _value(each, key, chance) for key, each in schema["properties"].items()}
        case "array":
            return [_value(schema["items"], name, chance) for _ in range(chance.randint(2, 5))]
        case "string":
            return " ".join(chance.choices(_words(), k=WORDS_IN.get(name) or chance.randint(2, 5)))
        case "integer":
            return chance.randint(1, 99_999 if "number" in name else 200)
        case "number":
            return chance.randint(100, 99_999) / 100
    return chance.random() < 0.5


def unrelated(number: int) -> tuple[dict[str, Any], str]:
    """A schema that has its own keys, types, nesting and size, and its answer."""
    chance, properties, values = random.Random(number), {}, {}
    room = chance.choice(_UNRELATED_CHARACTERS)
    while room > 40:  # less would fit only the shortest members
        [key], schema = _names(1, chance), _schema(2, chance)
        value = _value(schema, key, chance)
        if (size := len(json.dumps({key: value}))) <= room:
            properties[key], values[key], room = schema, value, room - size
    return record(**properties), json.dumps(values)


def answer(workload: str, number: int) -> str:
    if workload == "unrelated":
        return unrelated(number)[1]
    return json.dumps(_value(SCHEMAS[workload], "", random.Random(f"{workload}{number}")))


def costly() -> dict[str, tuple[dict[str, Any], str]]:
    """Requests whose constraints take much work, each with its fields and its answer."""
    chance = random.Random(0)
    lines = "\n".join(" ".join(chance.choices(_words(), k=6)) for _ in range(60))
    sums = "".join(f"{chance.randint(1, 99)}{chance.choice('+-*/')}" for _ in range(200)) + "1"
    numbers = {"type": "integer", "minimum": 1, "maximum": 200}
    permutation = {"type": "array", "items": numbers, "uniqueItems": True, "minItems": 200}
    limited = {"type": "string", "pattern": r"^(\S+\s*){1,800}$"}
    arguments = record(query=TEXT)
    tools = [
        {"type": "function", "function": {"name": f"f{n}", "parameters": arguments}}
        for n in range(128)
    ]
    grammar = 'root ::= e\ne ::= e [-+*/] e | "(" e ")" | [0-9]+'
    return {
        "lines of a limited length": ({"regex": r"(.{1,80}\n?){1,300}"}, lines),
        "a limit on words": ({"json_schema": limited}, json.dumps(lines)),
        "an ambiguous grammar": ({"grammar": grammar}, sums),
        "the same, in a template": ({"template": [{"name": "sum", "grammar": grammar}]}, sums),
        "a permutation": (
            {"json_schema": permutation},
            json.dumps(chance.sample(range(1, 201), 200)),
        ),
        "text beside 128 tools": ({"tools": tools}, lines),
    }


def all_answers() -> dict[str, list[str]]:
    """But for those of `unrelated`, which never repeat."""
    answers = {kind: [answer(kind, number) for number in range(CASES)] for kind in SCHEMAS}
    return answers | {"costly": [text for _, text in costly().values()]}


def prompt(workload: str, number: int, salt: int) -> str:
    """About 100 tokens that no other request has."""
    return " ".join(random.Random(salt).choices(_words(), k=90)) + f"\nCase {workload}-{number}."


def as_prose(answer: str) -> str:
    """A text that has the answer's strings and numbers, in their order."""
    values = re.findall(r'": (?:"([^"]*)"|([\d.]+))', answer)
    return "".join(f"It says {text or number}. " for text, number in values)
