"""What the real scheduler counts as being stuck."""

import time
from types import SimpleNamespace

import pytest

from logitgate.engine.vllm import scheduler as seam
from tests.engine.test_scheduler import config, rig, vocabulary  # noqa: F401  # fixtures

# ruff: noqa: F811


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.monotonic())
    monkeypatch.setattr(seam, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_an_idle_engine_is_not_stuck_when_work_comes(clock, rig):
    clock.now += 100
    assert rig.scheduler.stuck_seconds() == 0
    rig.add("a")
    assert rig.scheduler.stuck_seconds() == 0


def test_a_request_that_gets_no_step_is_stuck_until_it_does(clock, rig, monkeypatch):
    rig.add("a")
    with monkeypatch.context() as patch:
        patch.setattr(rig.scheduler.kv_cache_manager, "allocate_slots", lambda *_, **__: None)
        clock.now += 100
        rig.step("1")
        rig.add("newcomer")
        assert rig.scheduler.stuck_seconds() == pytest.approx(100)
    rig.step("1")
    assert rig.scheduler.stuck_seconds() == 0


def test_each_chunk_of_a_prompt_is_progress(clock, rig):
    rig.scheduler.max_num_scheduled_tokens = 8
    request = rig.add("a", prompt=range(100, 140))
    for _ in range(3):
        clock.now += 100
        rig.step("")
        assert (rig.scheduler.stuck_seconds(), request.num_output_tokens) == (0, 0)


def test_workers_that_never_reply_leave_the_engine_stuck(clock, rig):
    rig.workers.is_stalled = lambda _: True
    rig.add("a", r"\d+", wait=False)
    clock.now += 100
    assert not rig.schedule().total_num_scheduled_tokens
    assert rig.scheduler.stuck_seconds() == pytest.approx(100)
