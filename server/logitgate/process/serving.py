"""The life of the server's process: load, prove the engine, listen, shut down."""

import asyncio
import gc
import json
import logging.config
import math
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import uvicorn
import uvloop

from logitgate.api.app import create_app
from logitgate.compiling.sandbox.lanes import Sandbox
from logitgate.engine.base import vocabulary_loader
from logitgate.errors import StartupError
from logitgate.generation import Delta, Generation
from logitgate.pipeline import Pipeline
from logitgate.process.supervision import LAST_WORDS_SECONDS, descendants, end_strays, supervise
from logitgate.prompts.prompter import Prompter
from logitgate.settings import Settings, unknown_variables
from logitgate.telemetry import logs
from logitgate_grammar import Choice

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 10
_THREADS = 32


def serve(settings: Settings, engine_flags: Sequence[str]) -> None:
    # By default SIGTERM would skip the clean-up and leave the engine's processes behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        _configure_logs(settings, stack)
        _check_access(settings)
        listener = stack.enter_context(_bind(settings))  # early, so that a taken port fails fast
        with _progress(f"Loading {settings.model}"):
            pipeline = _load(settings, engine_flags, stack)
        uvloop.run(_listen(pipeline, listener))


def _configure_logs(settings: Settings, stack: ExitStack) -> None:
    config = logs.log_config(settings.log_level, settings.log_format)
    # vLLM sets this level itself, but only after the warnings of its import.
    config["loggers"]["vllm"] = {"level": os.environ.get("VLLM_LOGGING_LEVEL", "INFO").upper()}
    logging.config.dictConfig(config)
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


def _load(settings: Settings, engine_flags: Sequence[str], stack: ExitStack) -> Pipeline:
    from logitgate.engine.vllm.config import build_config
    from logitgate.engine.vllm.engine import VllmEngine  # slow: show progress first

    try:
        template = settings.chat_template.read_text("utf-8-sig") if settings.chat_template else None
    except (OSError, ValueError) as error:
        raise StartupError(f"cannot read the chat template: {error}") from error
    config = build_config(settings, engine_flags)
    model = config.model_config
    prompter = Prompter.from_pretrained(
        model.tokenizer, revision=model.tokenizer_revision, chat_template=template
    )
    sandbox = Sandbox(vocabulary_loader(model), settings)  # it warms up while the model loads
    stack.callback(sandbox.close)
    engine = VllmEngine(config)
    stack.callback(end_strays, descendants())
    stack.callback(engine.shutdown)
    return Pipeline(settings, engine, prompter, sandbox)


async def _listen(pipeline: Pipeline, listener: socket.socket) -> None:
    _keep_the_loop_lively()
    with _progress("Checking the engine"):
        await _prove_engine(pipeline)
        await pipeline.prepare()
    config = uvicorn.Config(
        create_app(pipeline),
        log_config=None,
        access_log=False,  # it quotes the path
        timeout_graceful_shutdown=math.ceil(pipeline.settings.drain_seconds + LAST_WORDS_SECONDS),
    )
    listener.listen(config.backlog)
    print(_welcome(pipeline, listener), flush=True)
    await supervise(uvicorn.Server(config), listener, pipeline)


def _keep_the_loop_lively() -> None:
    # A few slow validations or long prompts would fill the default pool, which goes by cores.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    # The loop lets go of the GIL at each system call. A busy thread would keep it for 5 ms.
    sys.setswitchinterval(2e-4)
    # A full collection would otherwise stop the loop to go over all of torch and vLLM.
    gc.collect()
    gc.freeze()


async def _prove_engine(pipeline: Pipeline) -> None:
    """One answer that takes masks and jumps, so that no caller finds a broken seam first."""
    options = tuple(f"{a} comes before {b}" for a in "12" for b in "34")
    check = Generation(pipeline.prompter.text("Say:"), source=Choice(options), max_tokens=32)
    run = await pipeline.start([check])
    text = "".join([event.text async for event in run.events if isinstance(event, Delta)])
    if text not in options:
        raise StartupError(f"the engine did not obey a constraint: it wrote {text!r}")


def _welcome(pipeline: Pipeline, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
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
def _progress(label: str) -> Iterator[None]:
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
