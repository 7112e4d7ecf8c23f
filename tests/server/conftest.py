import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager

import pytest
import uvicorn

from logitgate.api.app import create_app
from logitgate.pipeline.pipeline import Pipeline
from logitgate.prompts.prompter import Prompter
from logitgate.runtime.http_protocol import http_protocol
from logitgate.settings import Settings
from logitgate_grammar import Vocabulary
from tests.server.helpers import Client
from tests.server.scripted import MODEL, ScriptedEngine


@pytest.fixture(scope="session")
def vocabulary():
    return Vocabulary.from_pretrained(MODEL)


@pytest.fixture(scope="session")
def prompter():
    return Prompter.from_pretrained(MODEL)


@pytest.fixture(scope="session")
def shared_engine(vocabulary):
    return ScriptedEngine(vocabulary)


@pytest.fixture
def engine(shared_engine):
    shared_engine.reset()
    return shared_engine


class PromptServer(uvicorn.Server):
    """uvicorn's own polls and sleeps as it stops, which would take most of a test's time."""

    def __init__(self, config):
        super().__init__(config)
        self.stop = Future()

    async def main_loop(self):
        await self.on_tick(0)
        await asyncio.wrap_future(self.stop)

    async def shutdown(self, sockets=None):
        for listener in self.servers:
            listener.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        await asyncio.gather(*self.server_state.tasks, return_exceptions=True)
        await self.lifespan.shutdown()


@contextmanager
def serving(pipeline, is_private=False):
    server = PromptServer(
        uvicorn.Config(
            create_app(pipeline, is_private),
            http=http_protocol(pipeline.settings, pipeline.metrics),
            log_config=None,
            log_level="critical",
        )
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with closing(Client(url)) as client:
                yield client
        finally:
            server.stop.set_result(None)
            thread.join()


@pytest.fixture
def client_with(engine, prompter):
    """Starts a server on the scripted engine, with the given settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            serving(Pipeline(Settings(model=MODEL, **settings), engine, prompter))
        )


@pytest.fixture
def client(client_with):
    return client_with()
