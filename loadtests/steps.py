"""Times a sequence's step under a warm constraint, mask included, beside the same step worked out.

It needs no model. The timed answers are new ones, under a constraint that has given others.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

from loadtests.simulated_gpu import scripts
from logitgate.core.generation import Generation, JsonStyle
from logitgate.prompts.composition import Composition, Content, Healing
from logitgate.prompts.families.registry import HERMES_CALLS
from logitgate.prompts.reasoning import Thinking, ThinkingBudget
from logitgate.prompts.tools import Tool, ToolUse
from logitgate_grammar import JsonSchema, Vocabulary, compile_constraint
from logitgate_grammar.decoding import plain
from logitgate_grammar.decoding.plain import choices_mask
from logitgate_grammar.masks.rows import fill, new_row

_WARM_UP, _TIMED = 300, 100
EXTRACT, PROSE = (Content("", JsonSchema(scripts.SCHEMAS[name])) for name in ("extract", "prose"))
TOOLS = tuple(
    Tool.function(f"f{n}", None, scripts.SCHEMAS["extract"], "", JsonStyle()) for n in range(128)
)
WITH_TOOLS = Composition(Content(), None, None, ToolUse(TOOLS, TOOLS, "auto", True), HERMES_CALLS)


def words(number: int) -> str:
    return str(json.loads(scripts.answer("prose", number))["reasoning"])


def record(number: int) -> str:
    return scripts.answer("extract", number)


CASES: dict[str, tuple[Composition, Callable[[int], str], dict[str, Any]]] = {
    "extraction": (Composition(EXTRACT), record, {}),
    "prose": (Composition(PROSE), lambda n: scripts.answer("prose", n), {}),
    "prose with stop strings": (
        Composition(PROSE),
        lambda n: scripts.answer("prose", n),
        {"stop": ["\nUser:", " END", "###"]},
    ),
    "healed text": (Composition(Content(), Healing(" the", 1)), lambda n: f" the {words(n)}", {}),
    "thinking, then JSON": (
        Composition(EXTRACT, thinking=Thinking(ThinkingBudget(), is_open=True)),
        lambda n: f"{words(n)}</think>\n{record(n)}",
        {"part_limits": {"reasoning:": 900}},
    ),
    "text beside 128 tools": (WITH_TOOLS, words, {}),
    "a call among 128 tools": (
        WITH_TOOLS,
        lambda n: HERMES_CALLS.write([("f7", record(n))]),
        {},
    ),
}


def microseconds(name: str, vocabulary: Vocabulary) -> tuple[float, float]:
    """For a step of a whole answer, in the median answer: on the fast path and on the plain one."""
    composition, write, options = CASES[name]
    source = composition.apply(Generation((0, 0))).source
    assert source is not None
    constraint, row = compile_constraint(source, vocabulary), new_row(vocabulary)

    def timed(number: int, is_plain: bool) -> float:
        tokens = vocabulary.encode(write(number))
        processor = constraint.processor(2000, jump=False, **options)
        progress, started = processor._progress, time.perf_counter()
        for token in tokens:
            fill(row, choices_mask(progress) if is_plain else processor.mask())
            gain = plain.advance(progress, token) if is_plain else processor.advance(token)
            assert gain == [token]
        return 1e6 * (time.perf_counter() - started) / len(tokens)

    fast = [timed(number, False) for number in range(_WARM_UP + _TIMED)][_WARM_UP:]
    return statistics.median(fast), statistics.median(timed(number, True) for number in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM3-3B")
    vocabulary = Vocabulary.from_pretrained(parser.parse_args().tokenizer)
    print("| answer | remembered, µs | worked out, µs |\n|---|---|---|")
    for name in CASES:
        fast, slow = microseconds(name, vocabulary)
        print(f"| {name} | {fast:.1f} | {slow:.0f} |", flush=True)


if __name__ == "__main__":
    main()
