"""What a long compile does for its neighbours. `loadtests.stalls` measures the effect."""

import gc
import os
import threading
import time

import pytest

from logitgate.compiling import pacing
from logitgate_grammar import Gbnf, JsonSchema, compile_constraint
from tests.server.helpers import wait_until


@pytest.fixture
def rests(monkeypatch):
    """Records the pacer's sleeps. Without grace or slices, it may rest at every chance."""
    taken, sleep = [], time.sleep
    pacing._full_collections.allow()
    monkeypatch.setattr(pacing, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(
        time, "sleep", lambda seconds: sleep(seconds) if seconds else taken.append(0)
    )
    yield taken
    pacing._full_collections.allow()


def nothing():
    pass


def paced(is_busy, action):
    return pacing.Pacer(lambda: is_busy).run(action)


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("source", [JsonSchema({"minimum": 3}), Gbnf('root ::= "(" root* ")"')])
def test_a_compile_rests_only_while_others_work(vocabulary, rests, is_busy, source):
    paced(is_busy, lambda: compile_constraint(source, vocabulary))
    assert len(rests) > 20 if is_busy else not rests


def test_full_collections_are_put_off_but_not_for_ever(rests, monkeypatch):
    usual = gc.get_threshold()
    paced(True, nothing)
    assert gc.get_threshold()[2] > usual[2]
    paced(False, nothing)
    assert gc.get_threshold() == usual
    monkeypatch.setattr(pacing, "_COLLECTION_SECONDS", 0)
    collections = gc.get_stats()[2]["collections"]
    paced(True, nothing)
    wait_until(lambda: gc.get_threshold() == usual)
    assert gc.get_stats()[2]["collections"] > collections


def test_only_work_that_cannot_pause_loses_priority():
    def niceness():
        return os.getpriority(os.PRIO_PROCESS, threading.get_native_id())

    def pausing_work():
        while time.thread_time() < 0.3:
            nothing()
        return niceness()

    def unbroken_work():
        thread = threading.get_native_id()
        while os.getpriority(os.PRIO_PROCESS, thread) == usual and time.thread_time() < 20:
            pass
        return niceness()

    usual = niceness()
    assert paced(False, pausing_work) == usual < paced(False, unbroken_work)
    assert niceness() == usual
