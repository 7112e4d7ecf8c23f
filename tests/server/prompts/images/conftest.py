from contextlib import ExitStack

import pytest

from logitgate.pipeline.pipeline import Pipeline
from logitgate.prompts.prompter import Prompter
from logitgate.settings import Settings
from logitgate_grammar import Vocabulary
from tests.server.conftest import serving
from tests.server.scripted import VISION_MODEL, ScriptedEngine, ScriptedVision


@pytest.fixture(scope="session")
def seeing():
    """A scripted engine that takes images, and its prompter."""
    vocabulary = Vocabulary.from_pretrained(VISION_MODEL)
    engine = ScriptedEngine(vocabulary, vision=ScriptedVision(vocabulary))
    return engine, Prompter.from_pretrained(VISION_MODEL)


@pytest.fixture
def engine(seeing):
    seeing[0].reset()
    return seeing[0]


@pytest.fixture
def client_with(engine, seeing):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            serving(Pipeline(Settings(model=VISION_MODEL, **settings), *seeing))
        )
