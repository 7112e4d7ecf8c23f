"""Times a step of the grammar library beside bare llguidance, and shows how its costs grow.

It needs no model. Each figure is a ratio to a peer, or to a smaller run, in the same process.
"""

import argparse
import json
import random
import re
import statistics
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from llguidance import LLMatcher

from loadtests.workloads import VARIED
from logitgate_grammar import (
    Constraint,
    Gbnf,
    JsonSchema,
    Regex,
    Source,
    Vocabulary,
    compile_constraint,
    sample,
)

LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
SUMS = 'root ::= root " + " term | term\nterm ::= [a-z]+ | "(" root ")"'


def words(count: int) -> str:
    return " ".join(["the", "old", "mill", "turns"][n % 4] for n in range(count))


def integers(tokens: int) -> str:
    return json.dumps(list(range(100, 100 + tokens // 5)))


GROWING: dict[str, tuple[Source, Callable[[int], str]]] = {
    "string": (JsonSchema({"maxLength": 10**6}), lambda n: json.dumps(words(n))),
    "array": (JsonSchema({"maxItems": 10**4}), integers),
    "unique array": (JsonSchema({"uniqueItems": True}), integers),
    "open object": (JsonSchema(True), lambda n: json.dumps({f"k{i}": 1 for i in range(n // 8)})),
    "nesting": (JsonSchema(True), lambda n: '{"a": ' * (n // 4) + "1" + "}" * (n // 4)),
    "regex": (Regex("[a-z ]{1,100000}"), words),
    "grammar": (Gbnf(SUMS), lambda n: " + ".join(["(a + b)"] * (n // 6))),
}


def our_steps(source: Source, text: str, vocabulary: Vocabulary) -> list[float]:
    return steps_of(compile_constraint(source, vocabulary), text)


def steps_of(constraint: Constraint, text: str) -> list[float]:
    vocabulary = constraint.vocabulary
    tokens = vocabulary.encode(text)
    processor = constraint.processor(2 * len(tokens) + 99, jump=False)
    row = np.zeros(-(-vocabulary.size // 32), np.int32)
    seconds = []
    for token in tokens:
        start = time.perf_counter()
        processor.fill_mask(row)
        emitted = processor.advance(token)
        seconds.append(time.perf_counter() - start)
        if emitted != [token]:
            raise RuntimeError(f"a valid answer was refused: {text[:80]}")
    return seconds


def bare_steps(schema: Any, text: str, vocabulary: Vocabulary) -> list[float]:
    """Empty if llguidance refuses the schema or the text."""
    grammar = LLMatcher.grammar_from_json_schema(schema, defaults=LAYOUT)  # type: ignore[arg-type]
    matcher = LLMatcher(vocabulary.for_llguidance, grammar, log_level=0)
    seconds = []
    for token in vocabulary.encode(text):
        start = time.perf_counter()
        matcher.compute_bitmask()
        matcher.consume_token(token)
        seconds.append(time.perf_counter() - start)
    return [] if matcher.is_error() else seconds


def compare_steps(vocabulary: Vocabulary) -> None:
    ours, bare = [], []
    for schema in VARIED:
        constraint = compile_constraint(JsonSchema(schema), vocabulary)
        for text in (sample(constraint, seed=seed) for seed in range(20)):
            if peer := bare_steps(schema, text, vocabulary):
                bare += peer
                ours += our_steps(JsonSchema(schema), text, vocabulary)
    for name, seconds in (("logitgate", ours), ("bare llguidance", bare)):
        p50, p99 = np.percentile(seconds, [50, 99]) * 1000
        print(f"{name:16} a step takes {p50:.3f} ms at p50 and {p99:.2f} ms at p99")


def compare_lengths(vocabulary: Vocabulary) -> None:
    for name, (source, write) in GROWING.items():
        short, long = (our_steps(source, write(tokens), vocabulary) for tokens in (400, 4000))
        ratio = statistics.mean(long) / statistics.mean(short)
        print(f"{name:16} a step of {len(long)} costs {ratio:.2f} times one of {len(short)}")


def compare_sizes(vocabulary: Vocabulary) -> None:
    def seconds(properties: int, run: int) -> float:
        members = {f"field_{run}_{n}": VARIED[n % len(VARIED)] for n in range(properties)}
        definitions = {k: v for schema in VARIED for k, v in schema.get("$defs", {}).items()}
        schema = json.loads(json.dumps({"properties": members, "$defs": definitions}))
        start = time.perf_counter()
        compile_constraint(JsonSchema(schema), vocabulary)
        return time.perf_counter() - start

    small, large = (min(seconds(size, run) for run in range(3)) for size in (60, 600))
    print(f"Ten times the schema takes {large / small:.1f} times as long to compile")


def compare_passages(vocabulary: Vocabulary) -> None:
    source, rng = JsonSchema({"type": "string", "x-quote": True}), random.Random(0)
    constraint = compile_constraint(source, vocabulary)
    pieces = [piece.decode() for piece in vocabulary.pieces if re.fullmatch(rb" [a-z]+", piece)]

    def quote_from(text: str) -> tuple[Constraint, float, list[float]]:
        start = time.perf_counter()
        bound = constraint.quoting(text)
        indexing = time.perf_counter() - start
        return bound, indexing, steps_of(bound, json.dumps(" ".join(text.split()[-21:-1])))

    for size in (10_000, 100_000):
        texts = ["".join(rng.choices(pieces, k=size // 2))[:size] for _ in range(6)]
        _, indexing, steps = zip(*map(quote_from, texts[1:]), strict=True)
        tracemalloc.start()
        held = quote_from(texts[0]), tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        slowest, usual = np.median([(max(each), np.median(each)) for each in steps], axis=0)
        print(
            f"Quoting from {size:,} characters takes {min(indexing) * 1000:.1f} ms and "
            f"{held[1] / 2**20:.1f} MiB, then {usual * 1000:.2f} ms a step and "
            f"{slowest * 1000:.1f} ms at most"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    vocabulary = Vocabulary.from_pretrained(parser.parse_args().tokenizer)
    compare_steps(vocabulary)
    compare_lengths(vocabulary)
    compare_sizes(vocabulary)
    compare_passages(vocabulary)


if __name__ == "__main__":
    main()
