import threading
from types import SimpleNamespace

import pytest

from logitgate.compiling import grammar_service
from logitgate.telemetry.metrics import Metrics
from logitgate_grammar import ConstraintError, Regex, dump_source, load_source


class Compiler:
    """Stands in for the library. A pattern's length is its size in kilobytes."""

    def __init__(self):
        self.calls = []
        self.may_finish = threading.Event()

    def __call__(self, trial, vocabulary):
        source = load_source(trial.source_text)
        self.calls.append(source.pattern)
        if source.pattern == "slow":
            self.may_finish.wait(60)
        if source.pattern == "bad":
            raise ConstraintError("bad")
        return SimpleNamespace(size_bytes=1000 * len(source.pattern))


@pytest.fixture
def compiler(monkeypatch):
    monkeypatch.setattr(grammar_service, "summarise", compiler := Compiler())
    return compiler


@pytest.fixture
def submit(compiler):
    service = grammar_service.GrammarService(None, 4500, Metrics())
    return lambda pattern: service.compile(dump_source(Regex(pattern)))


def test_concurrent_compiles_merge_and_block_no_other(compiler, submit):
    first, second = submit("slow"), submit("slow")
    submit("a").result()
    assert not first.done()
    compiler.may_finish.set()
    assert first.result() is second.result()
    assert compiler.calls.count("slow") == 1


def test_the_least_recently_used_makes_room(compiler, submit):
    for pattern in ("aa", "bb", "aa", "cc", "aa", "bb"):
        submit(pattern).result()
    assert compiler.calls == ["aa", "bb", "cc", "bb"]


def test_what_outgrows_the_cache_is_served_and_evicts_nothing(compiler, submit):
    for pattern in ("a", "too large", "too large", "a"):
        submit(pattern).result()
    assert compiler.calls == ["a", "too large", "too large"]


def test_errors_reach_each_caller(submit):
    assert all(isinstance(submit("bad").exception(), ConstraintError) for _ in range(2))
