"""Field accuracy beside stock vLLM: records are written as prose, and extracted again."""

import asyncio
import json
import random
import statistics
import time
from itertools import compress
from typing import Any, NamedTuple

import httpx

from loadtests import servers
from loadtests.client import ask_all, chat_body, content, is_valid
from loadtests.workloads import BOOLEAN, integer, one_of, record, text

SCHEMA = record(
    customer_name=text(40),
    city=text(30),
    product=text(30),
    quantity=integer(1, 999),
    order_number=integer(1, 999_999),
    payment=one_of("card", "cash", "voucher"),
    gift_wrapped=BOOLEAN,
)
VARIANTS: dict[str, dict[str, bool]] = {
    "logitgate": {},
    "logitgate, jumps off": {"jump_forward": False},
    "logitgate, schema not shown": {"show_schema": False},
    "logitgate, neither": {"jump_forward": False, "show_schema": False},
}

_FIRST_NAMES = ("Ana", "Tomas", "Mei", "Ibrahim", "Freya", "Kofi", "Lucia", "Ravi", "Noor", "Emil")
_LAST_NAMES = ("Silva", "Novak", "Tanaka", "Okafor", "Lindgren", "Moreau", "Haddad", "Walsh")
_CITIES = ("Porto", "Leeds", "Osaka", "San Diego", "Nairobi", "Cape Town", "Lyon", "Krakow")
_PRODUCTS = ("desk lamps", "rain jackets", "chess sets", "notebooks", "garden hoses", "tea towels")
_STORIES = (
    "{customer_name} from {city} ordered {quantity} {product} and paid by {payment}. "
    "The order number is {order_number}. {wrapping}",
    "Order {order_number} goes to {city}: {quantity} {product} for {customer_name}. "
    "{wrapping} Payment was by {payment}.",
    "We took a {payment} payment from {customer_name}, who lives in {city}, for {quantity} "
    "{product}. {wrapping} We filed it as order {order_number}.",
)


class Score(NamedTuple):
    right: list[set[str]]
    """The right fields of each record."""
    false_alarms: float
    """The share of the right values that were reported as overruled."""
    seconds: float

    @property
    def per_record(self) -> list[float]:
        return [len(names) / len(SCHEMA["properties"]) for names in self.right]


def make_record(rng: random.Random) -> dict[str, Any]:
    return {
        "customer_name": f"{rng.choice(_FIRST_NAMES)} {rng.choice(_LAST_NAMES)}",
        "city": rng.choice(_CITIES),
        "product": rng.choice(_PRODUCTS),
        "quantity": rng.randint(2, 150),
        "order_number": rng.randint(1000, 99_999),
        "payment": rng.choice(SCHEMA["properties"]["payment"]["enum"]),
        "gift_wrapped": rng.random() < 0.5,
    }


def make_prompt(fields: dict[str, Any], rng: random.Random) -> str:
    wrapping = f"It is {'' if fields['gift_wrapped'] else 'not '}gift wrapped."
    story = rng.choice(_STORIES).format(**fields, wrapping=wrapping)
    return f"Extract the facts of this order as JSON.\n{story}"


def right_fields(fields: dict[str, Any], reply: httpx.Response) -> set[str]:
    """Case aside, a field must be exact. An invalid answer has none right."""
    answer = json.loads(content(reply)) if is_valid(SCHEMA, reply) else {}
    return {k for k, v in fields.items() if str(answer.get(k)).lower() == str(v).lower()}


def overruled_fields(reply: httpx.Response) -> set[str]:
    body = reply.json()
    holder = body["error"] if reply.status_code == 422 else body["choices"][0]
    return {each["pointer"][1:] for each in holder.get("overruled", ())}


def make_orders(count: int, seed: int) -> tuple[list[dict[str, Any]], list[str]]:
    rng = random.Random(seed)
    records = [make_record(rng) for _ in range(count)]
    return records, [make_prompt(fields, rng) for fields in records]


def ask(url: str, prompts: list[str], schemas: list[Any], **options: bool) -> list[httpx.Response]:
    pairs = zip(prompts, schemas, strict=True)
    bodies = [chat_body(*pair, temperature=0, max_tokens=200, **options) for pair in pairs]
    return asyncio.run(ask_all(url, bodies, users=32))


def score(url: str, count: int, seed: int, options: dict[str, bool]) -> Score:
    (records, prompts), start = make_orders(count, seed), time.perf_counter()
    replies = ask(url, prompts, [SCHEMA] * count, **options)
    right = list(map(right_fields, records, replies))
    alarms = sum(map(len, map(set.intersection, right, map(overruled_fields, replies))))
    return Score(right, alarms / sum(map(len, right)), time.perf_counter() - start)


def excluding(name: str, value: int, rng: random.Random) -> dict[str, Any]:
    """The schema, with one bound of one number moved just past its true value, or far past it."""
    bounds = [{"maximum": value - 1}, {"maximum": value // 2}]
    bounds += [{"minimum": value + 1}, {"minimum": 2 * value}]
    number = SCHEMA["properties"][name] | rng.choice(bounds)
    return SCHEMA | {"properties": SCHEMA["properties"] | {name: number}}


def noticed(url: str, count: int, seed: int, options: dict[str, bool], ours: Score) -> str:
    """Of the numbers that a schema excludes, those that are reported as overruled.

    A model that misreads a number under any schema may write a valid one of its own accord.
    """
    (records, prompts), rng = make_orders(count, seed), random.Random(seed)
    names = [rng.choice(["quantity", "order_number"]) for _ in records]
    schemas = [excluding(name, each[name], rng) for name, each in zip(names, records, strict=True)]
    reported = map(overruled_fields, ask(url, prompts, schemas, **options))
    found = list(map(set.__contains__, reported, names))
    well_read = list(compress(found, map(set.__contains__, ours.right, names)))
    return f"{statistics.mean(found):.0%} | {statistics.mean(well_read):.0%}"


def main() -> None:
    parser = servers.parser_for(__doc__)
    parser.add_argument("--records", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args, flags = parser.parse_known_args()
    with servers.both(args.urls, flags) as urls:
        stock = score(urls["vllm"], args.records, args.seed, {})
        print("| server | fields right | against stock, with its 95% interval | seconds ", end="")
        print("| right, yet overruled | excluded, and overruled | of those read right |")
        print("|---" * 7 + "|")
        print(f"| stock vLLM | {statistics.mean(stock.per_record):.1%} | | {stock.seconds:.0f} |")
        for name, options in VARIANTS.items():
            ours = score(urls["logitgate"], args.records, args.seed, options)
            gains = [a - b for a, b in zip(ours.per_record, stock.per_record, strict=True)]
            margin = 1.96 * statistics.stdev(gains) / len(gains) ** 0.5
            change = f"{100 * statistics.mean(gains):+.1f} ± {100 * margin:.1f}"
            right = statistics.mean(ours.per_record)
            excluded = noticed(urls["logitgate"], args.records, args.seed, options, ours)
            print(f"| {name} | {right:.1%} | {change} | {ours.seconds:.0f} ", end="")
            print(f"| {ours.false_alarms:.1%} | {excluded} |", flush=True)


if __name__ == "__main__":
    main()
