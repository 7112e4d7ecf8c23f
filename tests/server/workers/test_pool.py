"""Compiles and answers in real worker processes."""

import asyncio
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from logitgate.engine.dispatch import Dispatcher
from logitgate.errors import BusyError, CompileInterruptedError
from logitgate.settings import Limits
from logitgate.workers.compiler import Compiler
from logitgate.workers.limits import LimitError
from logitgate.workers.messages import CompileRequest, ProcessorSpec, Summary
from logitgate.workers.pool import running_workers
from logitgate_grammar import ConstraintError, Gbnf, JsonSchema, Regex, Vocabulary
from logitgate_grammar.decoding.interface import Options
from logitgate_grammar.masks.rows import allowed_tokens, as_row
from logitgate_grammar.sources import dump_source
from tests.server.helpers import wait_until
from tests.server.scripted import MODEL

LOAD = partial(Vocabulary.from_pretrained, MODEL)
SLOW = JsonSchema({"properties": {f"k{n}": {"pattern": f"^a{{{n}}}b+$"} for n in range(900)}})


def doubling(label=0):
    """A short grammar whose rules, written out, would take more time and memory than there is."""
    rules = (f'r{n} ::= r{n + 1} "{label}" r{n + 1}' for n in range(60))
    return Gbnf("\n".join(["root ::= r0", *rules, 'r60 ::= "a"']))


@contextmanager
def pool(**limits):
    """Gives a function that starts a compile, with the workers' `addresses` on it."""
    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    with running_workers(LOAD, Limits(**limits), 1 << 28, cores=2) as addresses:
        compiler, futures = Compiler(addresses), []

        def start(trial, is_costly=False):
            futures.append(
                asyncio.run_coroutine_threadsafe(compiler.compile(trial, is_costly), loop)
            )
            return futures[-1]

        start.addresses = addresses
        try:
            yield start
        finally:
            for future in futures:
                future.cancel()
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0.05), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def submit(start, source):
    return start(CompileRequest(dump_source(source)))


def outcome(future):
    return future.exception(120) or future.result()


def verdict(start, source):
    return outcome(submit(start, source))


def worker_processes(parent=None):
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] if "logitgate.workers.fork_server" in child.cmdline() else []
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_verdicts_and_the_cap_on_time():
    with pool(max_compile_seconds=0.3, max_pattern_chars=9) as start:
        assert isinstance(verdict(start, Regex("a+")), Summary)
        assert "max_pattern_chars" in str(verdict(start, Regex("a" * 10)))
        refusal = verdict(start, JsonSchema({"items": {"type": "float"}}))
        assert (type(refusal), refusal.pointer) == (ConstraintError, "/items/type")
        refusal = verdict(start, doubling())
        assert isinstance(refusal, LimitError)
        assert "0.3 seconds (max_compile_seconds)" in str(refusal)
        assert isinstance(verdict(start, JsonSchema({"title": "long " * 30_000})), Summary)


def test_a_trial_with_passages_gives_their_shortest_answer_or_the_reason():
    digits = dump_source(JsonSchema({"type": "string", "x-quote": True, "pattern": "^[0-9]+$"}))
    with pool() as start:

        def bind(text, is_costly=False):
            return start(CompileRequest(digits, (text,)), is_costly)

        assert "No span of the text" in str(bind("no room").exception(120))
        assert bind("room " * 20_000 + "12").result(120).shortest == '"12"'
        many = [bind(f"room {n}", is_costly=True) for n in range(20)]
        many.pop().cancel()
        assert [each.result(120).shortest for each in many] == [f'"{n}"' for n in range(19)]


def test_the_cap_on_memory():
    with pool(max_compile_mib=16, max_compile_seconds=60) as start:
        assert "16 MiB (max_compile_mib)" in str(verdict(start, doubling()))
        assert isinstance(verdict(start, Regex("a+")), Summary)


def test_costly_constraints_neither_delay_a_small_one_nor_pile_up():
    others = set(worker_processes())
    with pool(max_compile_seconds=60) as start:
        trials = [submit(start, doubling(label)) for label in range(9)]
        wait_until(lambda: any(trial.done() for trial in trials))
        assert isinstance(verdict(start, Regex("a+")), Summary)
        assert [type(outcome(trial)) for trial in trials if trial.done()] == [BusyError]
        processes = set(worker_processes()) - others
        assert busy_worker({*others}).nice() > psutil.Process().nice()
    wait_until(lambda: all(map(has_ended, processes)))


def test_killed_processes_are_replaced():
    others = set(worker_processes())
    with pool() as start:
        assert isinstance(verdict(start, Regex("a+")), Summary)
        processes = set(worker_processes()) - others
        for process in processes:
            process.kill()
        wait_until(lambda: all(map(has_ended, processes)))
        assert isinstance(verdict(start, Regex("b+")), Summary)


def test_workers_that_cannot_start_are_reported():
    failed = threading.Event()
    with running_workers(partial(sys.exit, 1), Limits(), 1 << 20, 2, failed.set):
        assert failed.wait(100)


def busy_worker(known):
    """Waits for a new process of the sandbox to be well into its trial."""

    def busy():
        found = []
        for each in set(worker_processes()) - known:
            with suppress(psutil.NoSuchProcess):
                is_trial = each.parent().parent() != psutil.Process() != each.parent()
                found += [each] * (is_trial and each.cpu_times().user > 0.05)
        return found

    wait_until(busy)
    [worker] = busy()
    known.add(worker)
    return worker


def test_cancelled_trials_end_and_give_up_their_places():
    known = set(worker_processes())
    with pool(max_compile_seconds=3600) as start:
        trials = [submit(start, doubling(label)) for label in range(9)]
        wait_until(lambda: any(trial.done() for trial in trials))
        worker = busy_worker(known)
        assert sum(trial.cancel() for trial in trials) == 8
        wait_until(lambda: has_ended(worker))
        assert verdict(start, SLOW).is_costly


@pytest.mark.parametrize("victims", ["the worker", "all"])
def test_a_trial_whose_worker_is_killed_is_run_again(victims):
    others = set(worker_processes())
    with pool(max_compile_seconds=1.5) as start:
        trial = submit(start, doubling())
        worker = busy_worker({*others})
        for process in set(worker_processes()) - others if victims == "all" else [worker]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert "max_compile_seconds" in str(outcome(trial))


def test_workers_that_keep_being_killed_are_the_servers_fault_and_a_crash_is_not():
    known = set(worker_processes())
    with pool(max_compile_seconds=60) as start:
        trial = submit(start, doubling())
        for number in (signal.SIGKILL, signal.SIGTERM):
            busy_worker(known).send_signal(number)
        assert isinstance(outcome(trial), CompileInterruptedError)
        trial = submit(start, doubling())
        busy_worker(known).send_signal(signal.SIGABRT)  # as native code ends at the cap
        assert "max_compile_mib" in str(outcome(trial))
        assert isinstance(verdict(start, Regex("a+")), Summary)


def test_nothing_outlives_a_killed_server():
    program = f"""
from {__name__} import *
with pool(max_compile_seconds=60) as start:
    trial = submit(start, doubling())
    busy_worker(set())
    print(start.addresses.folder, flush=True)
    trial.result()
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            folder = Path(server.stdout.readline().strip())
            assert folder.stat().st_mode & 0o777 == 0o700
            processes = worker_processes(server.pid)
        finally:
            server.kill()
    wait_until(lambda: all(map(has_ended, processes)) and not folder.exists())


@pytest.mark.parametrize("source", [Regex(r"(\d\d and so on, ){6}"), SLOW], ids=["quick", "slow"])
def test_an_answer_is_the_same_however_often_its_workers_are_killed(vocabulary, source):
    others = set(worker_processes())
    spec = pickle.dumps(ProcessorSpec(dump_source(source), Options(60)))

    def answer(workers, name, kills_at=()):
        hosted, tokens, sampled = workers.open(name, spec, None), [], []
        for step in range(100):
            for process in set(worker_processes()) - others if step in kills_at else ():
                if process.parent() != psutil.Process():
                    process.kill()
            while hosted.is_awaited:
                workers.exchange(has_free_requests=False)
            assert not hosted.has_failed
            tokens += hosted.release(sampled) if sampled else []
            if tokens[-1:] == [vocabulary.eos_token]:
                return tokens
            allowed = allowed_tokens(as_row(hosted.mask))
            if order := hosted.submit(sampled := [int(allowed[step % len(allowed)])], (), (), None):
                workers.send(order)
        raise AssertionError("the answer does not end")

    with pool() as start:
        workers = Dispatcher(start.addresses, vocabulary)
        assert answer(workers, "calm") == answer(workers, "troubled", kills_at={0, 2, 3, 7})
        for link in workers._links.values():
            link.socket.close()
