import asyncio

import pytest

from logitgate.core.metrics import Metrics
from logitgate.pipeline import grammar_service
from logitgate.workers.messages import Summary
from logitgate_grammar import ConstraintError
from logitgate_grammar.constraint import ForcedPrefix


class Compiler:
    """Stands in for the workers. A text's length is its summary's size in kilobytes, less one."""

    def __init__(self):
        self.calls, self.cancelled = [], []
        self.may_finish = asyncio.Event()
        self.compile = grammar_service.GrammarService(self._compile, Metrics()).compile

    async def _compile(self, trial):
        self.calls.append(text := trial.source_text)
        if text == "bad":
            raise ConstraintError("bad")
        try:
            if text == "slow":
                await self.may_finish.wait()
        except asyncio.CancelledError:
            self.cancelled.append(text)
            raise
        return Summary(0, "-" * 250 * len(text), (), ForcedPrefix())

    async def begin(self, text):
        task = asyncio.create_task(self.compile(text))
        await settle()
        return task


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


@pytest.fixture
def compiler(monkeypatch):
    monkeypatch.setattr(grammar_service, "_CACHE_BYTES", 6500)
    return Compiler()


def test_concurrent_compiles_merge_and_block_no_other(compiler):
    async def run():
        first, second = await compiler.begin("slow"), await compiler.begin("slow")
        await compiler.compile("a")
        assert not first.done()
        compiler.may_finish.set()
        assert await first is await second

    asyncio.run(run())
    assert compiler.calls.count("slow") == 1


def test_a_compile_goes_on_only_while_someone_waits(compiler):
    async def run():
        first, second = await compiler.begin("slow"), await compiler.begin("slow")
        first.cancel()
        await settle()
        assert not second.done() and not compiler.cancelled
        second.cancel()
        third = await compiler.begin("slow")
        assert (compiler.calls, compiler.cancelled) == (["slow"] * 2, ["slow"])
        compiler.may_finish.set()
        assert isinstance(await third, Summary)

    asyncio.run(run())


def test_the_least_recently_used_makes_room(compiler):
    for text in ("aa", "bb", "aa", "cc", "aa", "bb"):
        asyncio.run(compiler.compile(text))
    assert compiler.calls == ["aa", "bb", "cc", "bb"]


def test_what_outgrows_the_cache_is_served_and_evicts_nothing(compiler):
    for text in ("a", "too large", "too large", "a"):
        asyncio.run(compiler.compile(text))
    assert compiler.calls == ["a", "too large", "too large"]


def test_errors_reach_each_caller(compiler):
    async def run():
        return await asyncio.gather(*map(compiler.compile, ["bad"] * 2), return_exceptions=True)

    assert all(isinstance(each, ConstraintError) for each in asyncio.run(run()))
