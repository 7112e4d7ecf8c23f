"""Our scheduler on vLLM's, with no model: a test plays the model runner."""

import os
import pickle
from unittest import mock

from vllm import SamplingParams
from vllm.utils.hashing import sha256
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.engine.core import EngineCoreProc
from vllm.v1.request import Request

from loadtests.scheduler import new_scheduler, runner_output
from logitgate.engine import dispatch
from logitgate.engine.base import KEY
from logitgate.engine.vllm import async_scheduler
from logitgate.engine.vllm import scheduler as seam
from logitgate.engine.vllm.config import build_config
from logitgate.settings import load_settings
from logitgate.workers.messages import ProcessorSpec
from logitgate_grammar import Regex
from logitgate_grammar.decoding.interface import Options
from logitgate_grammar.sources import dump_source
from tests.server.inline import InlineDispatcher
from tests.server.scripted import MODEL

PROMPT = [100, 101, 102]


def configure(*flags):
    with mock.patch.dict(os.environ):  # vLLM writes variables, such as LD_PRELOAD
        settings = load_settings("cpu", flags={"model": MODEL})
        return build_config(settings, ["--max-model-len=256", "--no-enable-prefix-caching", *flags])


def steady(monkeypatch, vocabulary):
    """Nothing is late by chance, and what a scheduler changes in vLLM is undone afterwards."""
    monkeypatch.setattr(seam, "vocabulary_loader", lambda _: lambda: vocabulary)
    monkeypatch.setattr(seam, "_dispatcher", lambda *_: InlineDispatcher(vocabulary))
    monkeypatch.setattr(dispatch, "_PATIENCE", 0)
    monkeypatch.setattr(EngineCoreProc, "_process_engine_step", async_scheduler._take_step)


class Rig:
    def __init__(self, config, vocabulary, kind=seam.ConstrainedScheduler, blocks=16, layers=()):
        self.vocabulary = vocabulary
        self.scheduler = new_scheduler(config, blocks, kind, layers)
        self.workers = self.scheduler._workers
        init_none_hash(sha256)
        self._hasher = get_request_block_hasher(self.scheduler.hash_block_size, sha256)

    def play_v2(self):
        self.scheduler.use_v2_model_runner, self.scheduler._has_own_drafts = True, False

    def add(
        self,
        name,
        pattern=None,
        *,
        text=None,
        wait=True,
        prompt=PROMPT,
        budget=10,
        priority=0,
        **fields,
    ):
        if pattern is not None:
            options = Options(
                budget, fields.pop("jump", True), is_streamed=fields.pop("is_watched", True)
            )
            text = pickle.dumps(ProcessorSpec(dump_source(Regex(pattern)), options, **fields))
        params = SamplingParams(
            max_tokens=budget + 1,
            stop_token_ids=list(self.vocabulary.eos_tokens),
            extra_args=text and {KEY: text},
        )
        request = Request(
            name, list(prompt), params, None, priority=priority, block_hasher=self._hasher
        )
        self.scheduler.add_request(request)
        while text and wait and not request.structured_output_request.is_grammar_ready:
            self.scheduler._exchange()
        return request

    def schedule(self):
        scheduled = self.scheduler.schedule()
        self.masks = self.scheduler.get_grammar_bitmask(scheduled)
        return scheduled

    def sample(self, scheduled, text):
        """Every scheduled request samples `text`. Returns the outputs by request."""
        tokens = self.vocabulary.encode(text)
        output = runner_output({name: [*tokens] for name in scheduled.num_scheduled_tokens})
        batches = self.scheduler.update_from_output(scheduled, output).values()
        return {each.request_id: each for batch in batches for each in batch.outputs}

    def step(self, text):
        return self.sample(self.schedule(), text)

    def preempt(self, request):
        self.scheduler.running.remove(request)
        self.scheduler._preempt_request(request, 0)
