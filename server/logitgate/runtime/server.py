"""Starts the server: its logs, its port, the engine and the front ends.

Once loaded, a front end proves the engine with one answer, listens, and drains at a signal.
"""

import asyncio
import gc
import json
import logging.config
import math
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import product
from multiprocessing.connection import wait
from typing import Any

import psutil
import uvicorn
import uvloop

from logitgate.api.app import create_app
from logitgate.core import logs
from logitgate.core.generation import Delta, Generation
from logitgate.engine.base import vocabulary_loader
from logitgate.engine.hardware import end_with_parent, usable_cores
from logitgate.errors import EngineDownError, LogitgateError, ShuttingDownError, StartupError
from logitgate.pipeline.admission import SharedState
from logitgate.pipeline.pipeline import Pipeline
from logitgate.prompts.probing.chat_style import TemplateReport, examine, load_prompter
from logitgate.runtime.http_protocol import http_protocol
from logitgate.runtime.quiet import quieten_children, quieten_libraries
from logitgate.settings import Listening, Settings, unknown_variables
from logitgate.workers.channel import Addresses
from logitgate.workers.pool import running_workers
from logitgate_grammar import Choice

logger = logging.getLogger(__name__)

LAST_WORDS_SECONDS = 3
"""Time for errors to reach their clients, and for a probe to see /health fail."""
_WATCH_SECONDS = 0.1
_PROGRESS_SECONDS = 10
_THREADS = 32


@contextmanager
def running_beside(
    front_ends: Sequence[Callable[[], None]], shared: SharedState, drain_seconds: float
) -> Iterator[None]:
    """Each runs in a process of its own. If one ends untold, the server has failed."""
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=front_end, name="front-end") for front_end in front_ends]

    def watch() -> None:
        wait([process.sentinel for process in processes])
        if not shared["draining"]:
            shared.add("failed")

    for process in processes:
        process.start()
    threading.Thread(target=watch, name="front-end-watch", daemon=True).start()
    try:
        yield
    finally:
        shared.add("draining")
        has_served = shared["ready"] == shared.front_ends
        for process in processes:
            process.join(drain_seconds if has_served else 0)
            process.kill()


def serve(
    settings: Settings, engine_flags: Sequence[str], private: socket.socket | None = None
) -> None:
    """`private` is a bound socket file, to serve in place of the host and the port."""
    _exit_on_sigterm()
    os.environ.setdefault("OTEL_SERVICE_NAME", "logitgate")
    with ExitStack() as stack:
        _configure_logs(settings, stack)
        if private is None:
            _check_access(settings)
            check_tls(settings)
        # Early, so that a taken port fails fast.
        listener = private or stack.enter_context(_bind(settings))
        with progress(f"Loading {settings.model}"):
            pipeline = _load(settings, engine_flags, listener, stack)
        _exit_on_sigterm()  # again, since Ray sets a handler that exits with a failure's status
        uvloop.run(listen(pipeline, listener))


def _exit_on_sigterm() -> None:
    """By default it would skip the clean-up and leave the engine's processes behind."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def _configure_logs(settings: Settings, stack: ExitStack) -> None:
    config = logs.log_config(settings.log_level, settings.log_format)
    # vLLM sets this level itself, but only after the warnings of its import.
    config["loggers"]["vllm"] = {"level": os.environ.get("VLLM_LOGGING_LEVEL", "INFO").upper()}
    logging.config.dictConfig(config)
    if settings.is_quiet:
        quieten_libraries()
        quieten_children()
    if settings.log_format == "json":
        # vLLM applies this file in each of its processes.
        file = stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".json"))  # noqa: SIM115
        json.dump(config, file)
        file.flush()
        os.environ.setdefault("VLLM_LOGGING_CONFIG_PATH", file.name)


def _check_access(settings: Settings) -> None:
    for name in unknown_variables():
        logger.warning("%s is no setting, and is ignored", name)
    if not settings.read_api_keys() and settings.host not in ("127.0.0.1", "::1", "localhost"):
        logger.warning("No API key is set, so anyone who reaches %s can call", settings.host)


def _bind(settings: Settings) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # Connections inherit this. Without it, each small write waits for the last one's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Closing a connection waits for its client to read the rest. This drops one that never does.
    stalled_ms = min(int(2000 * settings.client_timeout), 2**31 - 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, stalled_ms)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise StartupError(f"cannot listen on {settings.host}:{settings.port}: {error}") from error
    return listener


def _load(
    settings: Settings, engine_flags: Sequence[str], listener: socket.socket, stack: ExitStack
) -> Pipeline:
    # These are slow to import, so progress is shown first.
    from logitgate.engine.vllm.config import build_config
    from logitgate.engine.vllm.engine import shared_engines

    config = build_config(settings, engine_flags)
    shared = SharedState(settings.api_server_count or 1)
    loader = vocabulary_loader(config.model_config)
    cache_bytes = settings.constraint_cache_mib << 20
    fail = partial(shared.add, "failed")
    workers = running_workers(loader, settings, cache_bytes, usable_cores(), fail)
    stack.enter_context(workers).export()  # they warm up while the model loads
    if shared.front_ends == 1:
        return _front_end(settings, config, shared, stack)
    strays = stack.enter_context(ExitStack())
    engines = shared_engines(config, shared.front_ends, on_death=fail)
    ours, *theirs = stack.enter_context(engines)
    strays.callback(end_strays, descendants())
    others = [
        partial(_serve_beside, settings, config, shared, listener, connection, rank)
        for rank, connection in enumerate(theirs, 1)
    ]
    patience = settings.drain_seconds + 2 * LAST_WORDS_SECONDS
    stack.enter_context(running_beside(others, shared, patience))
    return _front_end(settings, config, shared, stack, ours)


def _serve_beside(
    settings: Settings, config: Any, shared: SharedState, listener: socket.socket, *connection: Any
) -> None:
    _exit_on_sigterm()
    end_with_parent()
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        _configure_logs(settings, stack)
        try:
            pipeline = _front_end(settings, config, shared, stack, *connection)
            uvloop.run(listen(pipeline, listener, is_first=False))
        except LogitgateError as error:
            logger.error("%s", error)


def _front_end(
    settings: Settings, config: Any, shared: SharedState, stack: ExitStack, *connection: Any
) -> Pipeline:
    from logitgate.engine.vllm.engine import VllmEngine

    model = config.model_config
    prompter = load_prompter(
        settings, model.tokenizer, model.tokenizer_revision, model.trust_remote_code
    )
    engine = VllmEngine(config, Addresses.inherited(), *connection)
    if not connection:
        stack.callback(end_strays, descendants())
    stack.callback(engine.shutdown)
    return Pipeline(settings, engine, prompter, shared)


async def supervise(server: uvicorn.Server, listener: socket.socket, pipeline: Pipeline) -> None:
    """Serves until a signal. Raises EngineDownError if the engine dies first."""
    watches = (
        _watch_engine(server, pipeline),
        _limit_drain(server, pipeline),
        pipeline.heartbeat.watch(),
    )
    watchers = list(map(asyncio.create_task, watches))
    try:
        await server.serve([listener])
    finally:
        for watcher in watchers:
            watcher.cancel()
    if not pipeline.is_alive:
        raise EngineDownError


async def _watch_engine(server: uvicorn.Server, pipeline: Pipeline) -> None:
    while pipeline.is_alive:  # noqa: ASYNC110  # there is no event to wait for
        await asyncio.sleep(_WATCH_SECONDS)
    pipeline.shared.add("failed")
    logger.error("The engine or a front end has stopped, so the server exits")
    pipeline.interruption.trigger(EngineDownError)
    await asyncio.sleep(LAST_WORDS_SECONDS)
    server.config.timeout_graceful_shutdown = LAST_WORDS_SECONDS
    server.should_exit = True


async def _limit_drain(server: uvicorn.Server, pipeline: Pipeline) -> None:
    """uvicorn would cut the remaining requests off, which looks like an end to some clients."""
    while not (server.should_exit or pipeline.shared["draining"]):  # noqa: ASYNC110
        await asyncio.sleep(_WATCH_SECONDS)
    pipeline.shared.add("draining")
    server.should_exit = True
    await asyncio.sleep(pipeline.settings.drain_seconds)
    pipeline.interruption.trigger(ShuttingDownError)


async def await_front_ends(pipeline: Pipeline) -> None:
    """So that the port opens only once all front ends can serve."""
    pipeline.shared.add("ready")
    while pipeline.shared["ready"] < pipeline.shared.front_ends:
        if not pipeline.is_alive:
            raise StartupError("another front end failed to start; its log above says why")
        await asyncio.sleep(_WATCH_SECONDS)


def descendants() -> list[psutil.Process]:
    """Less Python's resource tracker, which must outlive us to free shared memory."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "resource_tracker" not in " ".join(process.cmdline()):
                found.append(process)
    return found


def end_strays(processes: Iterable[psutil.Process]) -> None:
    """A dead engine cannot end its workers, which would keep their GPUs."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()  # psutil makes sure that the id has not gone to another process


async def listen(pipeline: Pipeline, listener: socket.socket, is_first: bool = True) -> None:
    _keep_the_loop_lively()
    with progress("Checking the engine") if is_first else nullcontext():
        await _prove_engine(pipeline)
        await pipeline.prepare()
        findings = examine(pipeline.prompter, pipeline.settings)  # or a request would wait for it
        await await_front_ends(pipeline)
    is_private = listener.family == socket.AF_UNIX
    config = uvicorn.Config(
        create_app(pipeline, is_private),
        http=http_protocol(pipeline.settings, pipeline.metrics),
        log_config=None,
        access_log=False,  # it quotes the path
        timeout_graceful_shutdown=math.ceil(pipeline.settings.drain_seconds + LAST_WORDS_SECONDS),
        **({} if is_private else _uvicorn_flags(pipeline.settings)),
    )
    listener.listen(config.backlog)
    if is_first and not is_private:
        _report(findings, pipeline)
        print(_welcome(pipeline, listener), flush=True)
    await supervise(uvicorn.Server(config), listener, pipeline)


def _uvicorn_flags(settings: Settings) -> dict[str, Any]:
    password = settings.ssl_keyfile_password
    return settings.model_dump(include=set(Listening.model_fields)) | {
        # With none at all, OpenSSL would ask on the terminal.
        "ssl_keyfile_password": password.get_secret_value() if password else "none",
    }


def check_tls(settings: Settings) -> None:
    """So that a wrong file shows before the model has loaded. Raises StartupError."""
    if not settings.ssl_certfile and (
        settings.ssl_keyfile or settings.ssl_ca_certs or settings.ssl_cert_reqs
    ):
        raise StartupError("TLS needs --ssl-certfile")
    if settings.ssl_cert_reqs and not settings.ssl_ca_certs:
        raise StartupError("--ssl-cert-reqs needs --ssl-ca-certs, or no certificate would pass")
    try:
        uvicorn.Config(
            lambda: None, log_config=None, factory=True, **_uvicorn_flags(settings)
        ).load()
    except OSError as error:
        raise StartupError(f"cannot use the certificate and key for TLS: {error}") from error


def _keep_the_loop_lively() -> None:
    # A few slow validations or long prompts would fill the default pool, which goes by cores.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    # The loop lets go of the GIL at each system call. A busy thread would keep it for 5 ms.
    sys.setswitchinterval(2e-4)
    # A full collection would otherwise stop the loop to go over all of torch and vLLM.
    gc.collect()
    gc.freeze()
    # At Python's 700, a burst of requests has it go over all the open ones again and again.
    gc.set_threshold(20_000)


async def _prove_engine(pipeline: Pipeline) -> None:
    """One answer with masks, a jump and a draft, so that no caller finds a broken seam first."""
    words = product("12", ("comes before",), ("red", "blue"), ("hats", "cars"))
    options = tuple(map(" ".join, words))
    prompt = pipeline.prompter.text(f"{options[0]}. {options[-1]}. Say:")
    check = Generation(prompt, source=Choice(options), max_tokens=32)
    run = await pipeline.start([check])
    text = "".join([event.text async for event in run.events if isinstance(event, Delta)])
    if text not in options:
        raise StartupError(f"the engine did not obey a constraint: it wrote {text!r}")


def _report(findings: TemplateReport, pipeline: Pipeline) -> None:
    for warning in findings.warnings:
        logger.warning("%s", warning)
    facts = {
        "Context": f"{pipeline.engine.model.context_length:,} tokens",
        "Tool format": findings.tool_format,
        "Reasoning format": findings.reasoning_format,
        "Adapters": ", ".join(pipeline.settings.lora_modules),
    }
    print(" ".join(f"{name}: {fact}." for name, fact in facts.items() if fact))


def _welcome(pipeline: Pipeline, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if pipeline.settings.ssl_certfile else "http"
    url = f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
    question = "Is the sky blue?"
    path, prompt = (
        ("chat/completions", {"messages": [{"role": "user", "content": question}]})
        if pipeline.prompter.can_chat
        else ("completions", {"prompt": question})
    )
    body = json.dumps({**prompt, "choice": ["yes", "no"]})
    return (
        f"Serving {pipeline.settings.model_name} at {url}/v1 (API docs: {url}/docs). Try:\n"
        f"  curl {url}/v1/{path} -H 'Content-Type: application/json' -d '{body}'"
    )


@contextmanager
def progress(label: str) -> Iterator[None]:
    done, started = threading.Event(), time.monotonic()

    def tick() -> None:
        while not done.wait(_PROGRESS_SECONDS):
            print(f"{label} ... {time.monotonic() - started:.0f} s", file=sys.stderr)

    print(f"{label} ...", file=sys.stderr)
    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        done.set()
