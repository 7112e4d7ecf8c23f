import asyncio
from types import SimpleNamespace

import pytest

from logitgate.errors import EngineDownError
from logitgate.pipeline import heartbeat as module
from logitgate.pipeline.heartbeat import Heartbeat


@pytest.fixture
def verdicts(monkeypatch):
    """Whether it is stalled at the end of each (silence, report) of an engine, and after it."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(module, "_BEAT_SECONDS", 0)

    def verdicts(*beats):
        seen, left = [], list(beats)

        async def stuck_seconds():
            if not left:
                raise EngineDownError
            silence, report = left.pop(0)
            clock.now += silence
            seen.append(heartbeat.is_stalled)
            return report

        heartbeat = Heartbeat(SimpleNamespace(stuck_seconds=stuck_seconds), patience=60)
        asyncio.run(heartbeat.watch())
        return [*seen, heartbeat.is_stalled]

    return verdicts


def test_an_engine_that_does_not_answer_is_stalled_until_it_does(verdicts):
    assert verdicts((0, 0), (61, 0), (0, 0)) == [False, True, False, False]


def test_an_engine_that_answers_and_gets_nowhere_is_stalled(verdicts):
    assert verdicts((0, 59), (0, 61)) == [False, False, True]


def test_long_steps_do_not_add_up(verdicts):
    assert not any(verdicts((50, 50), (50, 50), (50, 50)))
