"""Counts valid answers at temperature 1.5 under tight budgets, beside stock vLLM.

Exits 1 unless all of logitgate's are valid and within their budgets.
"""

import asyncio
import random
import sys
from typing import Any

import httpx

from loadtests import servers
from loadtests.client import ask_all, chat_body, is_valid
from loadtests.workloads import VARIED, ticket
from logitgate_grammar import JsonSchema, Vocabulary, compile_constraint

Case = tuple[Any, dict[str, Any]]


def make_cases(vocabulary: Vocabulary, count: int, spare: int, seed: int) -> list[Case]:
    """Each budget is the shortest answer's length plus up to `spare` tokens."""
    rng = random.Random(seed)
    shortest = [compile_constraint(JsonSchema(schema), vocabulary).min_tokens for schema in VARIED]
    cases = []
    for number in range(count):
        index = number % len(VARIED)
        prompt = f"Describe this support ticket as JSON.\n{ticket(number)}"
        budget = shortest[index] + rng.randint(0, spare)
        sampling: dict[str, Any] = {
            "temperature": 1.5,
            "max_tokens": budget,
            "seed": rng.getrandbits(31),
        }
        sampling["on_conflict"] = "force"  # a number of the prompt may not fit the schema
        cases.append((VARIED[index], chat_body(prompt, VARIED[index], **sampling)))
    return cases


def holds(case: Case, reply: httpx.Response) -> bool:
    schema, body = case
    return (
        is_valid(schema, reply) and reply.json()["usage"]["completion_tokens"] <= body["max_tokens"]
    )


def count_valid(name: str, url: str, cases: list[Case], users: int) -> int:
    replies = asyncio.run(ask_all(url, [body for _, body in cases], users))
    failed = [reply for case, reply in zip(cases, replies, strict=True) if not holds(case, reply)]
    answered = [reply.json()["choices"][0] for reply in replies if reply.is_success]
    at_budget = sum(choice["finish_reason"] == "length" for choice in answered)
    valid = len(cases) - len(failed)
    print(
        f"{name}: {valid} of {len(cases)} valid ({valid / len(cases):.1%}); "
        f"{at_budget} met the budget, {len(cases) - len(answered)} were errors",
        flush=True,
    )
    for reply in failed[:3]:
        print(f"  for example: {reply.text[:400]}")
    return valid


def main() -> None:
    parser = servers.parser_for(__doc__)
    parser.add_argument("--answers", type=int, default=500)
    parser.add_argument("--spare", type=int, default=40, help="most tokens above the shortest")
    parser.add_argument("--users", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    args, flags = parser.parse_known_args()
    with servers.both(args.urls, flags) as urls:
        models = httpx.get(f"{urls['logitgate']}/v1/models", trust_env=False).json()
        vocabulary = Vocabulary.from_pretrained(models["data"][0]["id"])
        cases = make_cases(vocabulary, args.answers, args.spare, args.seed)
        valid = {name: count_valid(name, url, cases, args.users) for name, url in urls.items()}
    sys.exit(valid["logitgate"] < len(cases))


if __name__ == "__main__":
    main()
