"""A model runner with no model, which records what each slot of the KV cache holds.

A slot holds a hash of the history up to its token, and a recurrent state one of all that it has
read. So a slot that is stale, unwritten or another request's shows when a step reads it.
"""

import random
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import inf

from vllm.v1.kv_cache_interface import MambaSpec
from vllm.v1.request import RequestStatus

from loadtests.scheduler import runner_output
from logitgate_grammar import Regex, Vocabulary, compile_constraint
from logitgate_grammar.masks.rows import allowed_tokens, as_row
from tests.server.scripted import MODEL

BUDGET = 40
JUMPY = r"(\d{3} and then it comes:){4}\d"
VETOING = r"((x{200}|\d)\d\d and then it comes:){4}\d"
CLOSING = r"\d{3}(x{9}\d)*, and that is all\d{3}"


class Model:
    """Its choice depends on all of the history. It takes "x" wherever the mask lets it."""

    def __init__(self):
        self.vocabulary = Vocabulary.from_pretrained(MODEL)
        (self._x,) = self.vocabulary.encode("x")
        self._constraint = cache(lambda text: compile_constraint(Regex(text), self.vocabulary))

    def choose(self, history, row):
        allowed = allowed_tokens(row).tolist()
        return self._x if self._x in allowed else random.Random(str(history)).choice(allowed)

    def answer(self, prompt, pattern, jump):
        """As it would be with no engine."""
        processor, tokens = self._constraint(pattern).processor(BUDGET, jump), []
        while not processor.finished:
            tokens += processor.advance(self.choose(prompt + tokens, as_row(processor.mask())))
        return tokens


@dataclass
class _Sequence:
    history: list[int]
    computed: int
    tables: list[list[int]]


def _hashes(history):
    """One for each length of the history, from none."""
    return list(accumulate(history, lambda *both: hash(both), initial=0))


class Runner:
    """Like V2, it goes on from its own samples until a request is resubmitted."""

    def __init__(self, model, scheduler):
        self._model, self._scheduler = model, scheduler
        managers = scheduler.kv_cache_manager.coordinator.single_type_managers
        self._groups = [
            (each.kv_cache_spec, getattr(each, "sliding_window", inf)) for each in managers
        ]
        self._sequences, self._blocks = {}, {}
        self._flying = None
        self.restarts = self.cache_hits = 0

    def step(self, is_async):
        """vLLM's loop, with every step started ahead that can be."""
        scheduler = self._scheduler
        self._execute(scheduled := scheduler.schedule())
        if self._flying:
            scheduler.update_from_output(*self._flying)
        step = scheduled, self._sample(scheduled, scheduler.get_grammar_bitmask(scheduled))
        if is_async:
            self._flying = step
        else:
            scheduler.update_from_output(*step)

    def finish(self, is_async):
        for _ in range(5000):
            if not self._scheduler.requests:
                return
            self.step(is_async)
        raise AssertionError("the requests do not end")

    def _execute(self, scheduled):
        self._update(scheduled)
        for block in scheduled.new_block_ids_to_zero or ():
            self._blocks.pop(block, None)
        for source, target in scheduled.kv_cache_block_copies or ():
            self._blocks[target] = dict(self._blocks.get(source, {}))
        # A layer writes all of a step's slots before it reads any, and requests share them so.
        counts = scheduled.num_scheduled_tokens
        running = {name: self._sequences[name] for name in counts}
        for name, sequence in running.items():
            self._check(name, sequence, is_recurrent=True)
            self._write(sequence, counts[name])
        for name, sequence in running.items():
            self._check(name, sequence, is_recurrent=False)
            sequence.computed += counts[name]
        self._check_prefix_cache()

    def _check_prefix_cache(self):
        """What a preempted request has left there is soon evicted, so seldom read by chance."""
        for name, request in self._scheduler.requests.items():
            if request.status == RequestStatus.PREEMPTED:
                blocks, hit, *_ = self._scheduler.kv_cache_manager.get_computed_blocks(request)
                resumed = _Sequence(list(request.all_token_ids), hit, blocks.get_block_ids())
                for is_recurrent in (False, True):
                    self._check(name, resumed, is_recurrent)

    def _update(self, scheduled):
        for data in scheduled.scheduled_new_reqs:
            is_known, computed = data.req_id in self._sequences, data.num_computed_tokens
            self.restarts += is_known and not computed
            self.cache_hits += bool(computed) and not is_known
            tables = [list(table) for table in data.block_ids]
            self._sequences[data.req_id] = _Sequence(list(data.prefill_token_ids), computed, tables)
        cached = scheduled.scheduled_cached_reqs
        for name, added in zip(cached.req_ids, cached.new_block_ids, strict=True):
            for table, blocks in zip(self._sequences[name].tables, added or (), strict=False):
                table += blocks

    def _write(self, sequence, count):
        end, hashes = sequence.computed + count, _hashes(sequence.history)
        for (spec, _), table in zip(self._groups, sequence.tables, strict=True):
            size = spec.block_size
            if isinstance(spec, MambaSpec):
                self._blocks[table[(end - 1) // size]] = {"state": hashes[end]}
                continue
            for at in range(sequence.computed, end):
                self._blocks.setdefault(table[at // size], {})[at % size] = hashes[at + 1]

    def _check(self, name, sequence, is_recurrent):
        """All that the sequence's next token reads, in the layers of one kind."""
        end, hashes = sequence.computed, _hashes(sequence.history)
        for (spec, window), table in zip(self._groups, sequence.tables, strict=True):
            if isinstance(spec, MambaSpec) == is_recurrent:
                for at in range(max(end - (1 if is_recurrent else window - 1), 0), end):
                    block, slot = divmod(at, spec.block_size)
                    held = self._blocks.get(table[block], {}).get("state" if is_recurrent else slot)
                    assert held == hashes[at + 1], f"request {name} reads a wrong slot at {at}"

    def _sample(self, scheduled, masks):
        sampled = {name: [] for name in scheduled.num_scheduled_tokens}
        for place, name in enumerate(masks.structured_output_request_ids if masks else ()):
            history = self._sequences[name].history
            sampled[name] = [self._model.choose(history, masks.grammar_bitmask[place])]
            history += sampled[name]
        return runner_output(sampled)
