"""`limit_caches` bounds what constraints hold, as Python's allocator sees it."""

import gc
import json
import tracemalloc

import pytest

from logitgate_grammar import JsonSchema, compile_constraint, limit_caches
from logitgate_grammar.memory import cached_bytes
from tests.grammar.models import produces

TEXT = "Some plain words, and then a few more of them. " * 12
LIMIT = 2 << 20


@pytest.fixture
def limited():
    limit_caches(LIMIT)
    yield
    limit_caches(1 << 27)


def test_constraints_that_are_used_once_hold_no_more_than_the_limit(vocabulary, limited):
    def used(words):
        schema = {"type": "string", "pattern": rf"^(\S+\s*){{1,{words}}}$"}
        constraint = compile_constraint(JsonSchema(schema), vocabulary)
        assert produces(constraint, json.dumps(TEXT))
        assert cached_bytes() <= LIMIT
        return constraint

    used(999)
    tracemalloc.start()
    try:
        kept = [used(words) for words in range(200, 3400, 200)]
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < LIMIT + sum(constraint.size_bytes for constraint in kept) // 4


def test_the_shared_terms_of_a_format_hold_no_more_than_the_limit(vocabulary, limited):
    def use(length):
        schema = {"type": "string", "format": "uri", "minLength": length}
        compile_constraint(JsonSchema(schema), vocabulary)

    use(20)
    tracemalloc.start()
    try:
        for length in range(1000, 1060):
            use(length)
        limit_caches(0)
        gc.collect()
        traces = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.Filter(True, "*/search.py")]
        )
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in traces.traces) < 20_000
