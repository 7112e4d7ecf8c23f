"""Starts the server: its logs, its port, the engine and the front ends."""

import json
import logging.config
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import wait
from threading import Thread
from typing import Any

import uvloop

from logitgate.core import logs
from logitgate.engine.base import vocabulary_loader
from logitgate.engine.hardware import end_with_parent, usable_cores
from logitgate.errors import LogitgateError, StartupError
from logitgate.pipeline.admission import SharedState
from logitgate.pipeline.pipeline import Pipeline
from logitgate.prompts.probing.chat_style import load_prompter
from logitgate.runtime.front_end import (
    LAST_WORDS_SECONDS,
    check_tls,
    descendants,
    end_strays,
    listen,
    progress,
)
from logitgate.runtime.quiet import quieten_children, quieten_libraries
from logitgate.settings import Settings, unknown_variables
from logitgate.workers.channel import Addresses
from logitgate.workers.pool import running_workers

logger = logging.getLogger(__name__)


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
    Thread(target=watch, name="front-end-watch", daemon=True).start()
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

    config, shared = (
        build_config(settings, engine_flags),
        SharedState(settings.api_server_count or 1),
    )
    loader, cache_bytes = (
        vocabulary_loader(config.model_config),
        settings.constraint_cache_mib << 20,
    )
    fail = partial(shared.add, "failed")
    workers = running_workers(loader, settings, cache_bytes, usable_cores(), fail)
    stack.enter_context(workers).export()  # they warm up while the model loads
    if not settings.has_several_front_ends:
        return _front_end(settings, config, shared, stack)
    strays = stack.enter_context(ExitStack())
    engines = shared_engines(config, shared.front_ends, on_death=lambda: shared.add("failed"))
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
