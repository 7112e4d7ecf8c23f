"""How the engine's thread is shared, on a clock that only the work moves."""

import threading

import pytest

from logitgate.engine import slices
from logitgate.engine.slices import Account, Slicer
from logitgate_grammar.work import TooInvolvedError, WorkLimit, native, spend, toil

STEP = 0.005


class Clock:
    now = 0.0

    def work(self, seconds):
        def work():
            for _ in range(round(seconds / 1e-4)):
                self.now += 1e-4
                toil(100)

        return work


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(slices, "perf_counter", lambda: clock.now)
    return (clock := Clock())


def steps(slicer, clock, count):
    """Returns the time that went to work which was put aside."""
    started = clock.now
    for _ in range(count):
        clock.now += STEP
        slicer.next_step(has_others=True)
    return clock.now - started - count * STEP


@pytest.mark.parametrize("constraints", [1, 20])
def test_costly_constraints_share_a_small_part_of_each_step(clock, constraints):
    slicer = Slicer()
    steps(slicer, clock, 1)
    tasks = [slicer.start(clock.work(0.1), Account(is_costly=True)) for _ in range(constraints)]
    assert steps(slicer, clock, 100) == pytest.approx(0.15 * 100 * STEP, rel=0.1)
    assert all(task.seconds > 0 and not task.is_done for task in tasks)
    steps(slicer, clock, 150 * constraints)
    assert all(task.is_done for task in tasks)


def test_a_constraint_turns_costly_and_an_ordinary_one_does_not_wait_for_it(clock):
    slicer, greedy = Slicer(), Account()
    slicer.start(clock.work(5), greedy)
    steps(slicer, clock, 30)
    assert greedy.is_costly
    assert slicer.start(clock.work(0.002), Account()).is_done


def test_one_constraints_tasks_never_overlap(clock):
    slicer, account, order = Slicer(), Account(), []
    for name in "ab":
        slicer.start(lambda n=name: (order.append(n), clock.work(0.03)(), order.append(n)), account)
    steps(slicer, clock, 20)
    assert order == [*"aabb"]


def test_paused_work_keeps_its_own_limit(clock):
    slicer, outcomes = Slicer(), []

    def limited(units):
        try:
            with WorkLimit(units):
                clock.work(0.03)()
                spend(50)
            outcomes.append(units)
        except TooInvolvedError:
            outcomes.append(None)

    for units in (10, 60):
        slicer.start(lambda units=units: limited(units), Account())
    spend(1000)
    steps(slicer, clock, 20)
    assert outcomes == [None, 60]


def test_a_compiles_native_call_holds_no_step_up(clock):
    slicer, may_return = Slicer(), threading.Event()
    steps(slicer, clock, 1)
    task = slicer.start(lambda: native(may_return.wait), Account())
    steps(slicer, clock, 3)
    assert not task.is_done
    may_return.set()
    while not task.is_done:
        slicer.next_step(has_others=False)
