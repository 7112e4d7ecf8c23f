"""Trials of new constraints, in real worker processes."""

import queue
import signal
import subprocess
import sys
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial

import psutil
import pytest

from logitgate.compiling.limits import LimitError
from logitgate.compiling.sandbox.lanes import Sandbox
from logitgate.compiling.summary import Summary, Trial
from logitgate.errors import BusyError, CompileInterruptedError
from logitgate.settings import Limits
from logitgate_grammar import ConstraintError, Gbnf, JsonSchema, Regex, Vocabulary, dump_source
from tests.server.helpers import wait_until
from tests.server.scripted import MODEL

LOAD = partial(Vocabulary.from_pretrained, MODEL)


def doubling(label=0):
    """A short grammar whose rules, written out, would take more time and memory than there is."""
    rules = (f'r{n} ::= r{n + 1} "{label}" r{n + 1}' for n in range(60))
    return Gbnf("\n".join(["root ::= r0", *rules, 'r60 ::= "a"']))


def submit(sandbox, source):
    verdicts = queue.SimpleQueue()
    sandbox.check(Trial(dump_source(source)), verdicts.put)
    return verdicts


def verdict(sandbox, source):
    return submit(sandbox, source).get(timeout=120)


def trial_processes(parent=None):
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] if "logitgate.compiling.sandbox.worker" in child.cmdline() else []
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_verdicts_and_the_cap_on_time():
    with closing(Sandbox(LOAD, Limits(max_compile_seconds=0.3, max_pattern_chars=9))) as sandbox:
        assert isinstance(verdict(sandbox, Regex("a+")), Summary)
        assert "max_pattern_chars" in str(verdict(sandbox, Regex("a" * 10)))
        refusal = verdict(sandbox, JsonSchema({"items": {"type": "float"}}))
        assert (type(refusal), refusal.pointer) == (ConstraintError, "/items/type")
        refusal = verdict(sandbox, doubling())
        assert isinstance(refusal, LimitError)
        assert "0.3 seconds (max_compile_seconds)" in str(refusal)
        assert isinstance(verdict(sandbox, JsonSchema({"title": "long " * 30_000})), Summary)


def test_a_trial_with_passages_gives_their_shortest_answer_or_the_reason():
    digits = dump_source(JsonSchema({"type": "string", "x-quote": True, "pattern": "^[0-9]+$"}))
    with closing(Sandbox(LOAD, Limits())) as sandbox:

        def bind(text, is_costly=False):
            sandbox.bind(Trial(digits, (text,)), is_costly, binding := Future())
            return binding

        assert "No span of the text" in str(bind("no room").exception(120))
        assert bind("room " * 20_000 + "12").result(120).shortest == '"12"'
        many = [bind(f"room {n}", is_costly=True) for n in range(20)]
        many.pop().cancel()
        assert [each.result(120).shortest for each in many] == [f'"{n}"' for n in range(19)]


def test_the_cap_on_memory():
    with closing(Sandbox(LOAD, Limits(max_compile_mib=16, max_compile_seconds=60))) as sandbox:
        assert "16 MiB (max_compile_mib)" in str(verdict(sandbox, doubling()))
        assert isinstance(verdict(sandbox, Regex("a+")), Summary)


def test_costly_constraints_neither_delay_a_small_one_nor_pile_up():
    others = set(trial_processes())
    with closing(Sandbox(LOAD, Limits(max_compile_seconds=60))) as sandbox:
        *waiting, surplus = [submit(sandbox, doubling(label)) for label in range(9)]
        assert isinstance(verdict(sandbox, Regex("a+")), Summary)
        assert all(each.empty() for each in waiting)
        assert isinstance(surplus.get(timeout=120), BusyError)
        processes = set(trial_processes()) - others
        assert max(process.nice() for process in processes) > psutil.Process().nice()
    wait_until(lambda: all(map(has_ended, processes)))


def test_killed_processes_are_replaced():
    others = set(trial_processes())
    with closing(Sandbox(LOAD, Limits())) as sandbox:
        assert isinstance(verdict(sandbox, Regex("a+")), Summary)
        processes = set(trial_processes()) - others
        for process in processes:
            process.kill()
        wait_until(lambda: all(map(has_ended, processes)))
        assert isinstance(verdict(sandbox, Regex("b+")), Summary)


def busy_worker(known):
    """Waits for a new worker of the second lane to be well into its trial."""

    def busy():
        new = set(trial_processes()) - known
        patient = (each for each in new if each.nice() > psutil.Process().nice())
        return [each for each in patient if each.cpu_times().user > 0.05]

    wait_until(busy)
    [worker] = busy()
    known.add(worker)
    return worker


@pytest.mark.parametrize("victims", ["the worker", "all"])
def test_a_trial_whose_worker_is_killed_is_run_again(victims):
    others = set(trial_processes())
    with closing(Sandbox(LOAD, Limits(max_compile_seconds=1.5))) as sandbox:
        verdicts = submit(sandbox, doubling())
        worker = busy_worker({*others})
        for process in set(trial_processes()) - others if victims == "all" else [worker]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert "max_compile_seconds" in str(verdicts.get(timeout=120))


def test_workers_that_keep_being_killed_are_the_servers_fault_and_a_crash_is_not():
    known = set(trial_processes())
    with closing(Sandbox(LOAD, Limits(max_compile_seconds=60))) as sandbox:
        verdicts = submit(sandbox, doubling())
        for number in (signal.SIGKILL, signal.SIGTERM):
            busy_worker(known).send_signal(number)
        assert isinstance(verdicts.get(timeout=120), CompileInterruptedError)
        verdicts = submit(sandbox, doubling())
        busy_worker(known).send_signal(signal.SIGABRT)  # as native code ends at the cap
        assert "max_compile_mib" in str(verdicts.get(timeout=120))
        assert isinstance(verdict(sandbox, Regex("a+")), Summary)


def test_a_trial_does_not_outlive_a_killed_server():
    program = f"""
from {__name__} import *
submit(Sandbox(LOAD, Limits(max_compile_seconds=60)), doubling()).get()
"""
    with subprocess.Popen([sys.executable, "-c", program]) as server:
        try:
            wait_until(
                lambda: any(p.nice() > psutil.Process().nice() for p in trial_processes(server.pid))
            )
            processes = trial_processes(server.pid)
        finally:
            server.kill()
    wait_until(lambda: all(map(has_ended, processes)))
