"""A model runner with no model, which records what each slot of the KV cache holds.

A slot holds a hash of the history up to its token, and a recurrent state one of all that it has
read. So a slot that is stale, unwritten or another request's shows when a step reads it.
"""

import random
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from math import inf

from vllm.distributed.kv_transfer.kv_connector.v1.offloading.common import OffloadingWorkerMetadata
from vllm.v1.core.single_type_kv_cache_manager import MambaManager
from vllm.v1.outputs import DraftTokenIds, KVConnectorOutput
from vllm.v1.request import RequestStatus

from loadtests.scheduler import runner_output
from logitgate.engine.vllm import releases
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
    draft: list[int] = field(default_factory=list)


def _window(manager):
    config = getattr(manager, "manager_config", None)  # 0.36 keeps it there
    return getattr(config.params if config else manager, "sliding_window", inf)


def _hashes(history):
    """One for each length of the history, from none."""
    return list(accumulate(history, lambda *both: hash(both), initial=0))


class Runner:
    """Like V2, it goes on from its own samples until a request is resubmitted."""

    def __init__(self, model, scheduler):
        self._model, self._scheduler = model, scheduler
        managers = scheduler.kv_cache_manager.coordinator.single_type_managers
        self._groups = [
            (each.block_size, isinstance(each, MambaManager), _window(each)) for each in managers
        ]
        self._sequences, self._blocks = {}, {}
        self._flying = None
        self._offloaded, self._due_stores = {}, {}
        self.propose = lambda name, history: []
        """Plays the drafter, if the scheduler has one."""
        self.restarts = self.cache_hits = self.accepted = self.loads = 0

    def step(self, is_async):
        """vLLM's loop, with every step started ahead that can be."""
        scheduler = self._scheduler
        scheduled = scheduler.schedule()
        transfers = self._transfer(scheduled.kv_connector_metadata)
        self._execute(scheduled)
        if self._flying:
            scheduler.update_from_output(*self._flying)
        if is_async and scheduler.num_spec_tokens:
            scheduler.update_draft_token_ids_in_output(self._drafts(scheduled), scheduled)
        output = self._sample(scheduled, scheduler.get_grammar_bitmask(scheduled))
        output.kv_connector_output = transfers
        if is_async:
            self._flying = scheduled, output
            return
        scheduler.update_from_output(scheduled, output)
        if scheduler.num_spec_tokens:
            scheduler.update_draft_token_ids(self._drafts(scheduled))

    def _drafts(self, scheduled):
        names = list(scheduled.num_scheduled_tokens)
        return DraftTokenIds(names, [self._sequences[name].draft.copy() for name in names])

    def _transfer(self, jobs):
        """As vLLM's offloading worker does, it saves blocks at the start of the next step."""
        if jobs is None:
            return None
        flushed = {
            key: jobs.store_jobs.pop(key)
            for key in jobs.store_jobs.keys() & (jobs.jobs_to_flush or ())
        }
        stores, self._due_stores = self._due_stores | flushed, jobs.store_jobs
        ways = (
            (stores, self._blocks, self._offloaded),
            (jobs.load_jobs, self._offloaded, self._blocks),
        )
        for way, origin, destination in ways:
            for job in way.values():
                for source, target in zip(
                    job.src_spec.block_ids, job.dst_spec.block_ids, strict=True
                ):
                    destination[target] = dict(origin.get(source, {}))
        self.loads += len(jobs.load_jobs)
        done = OffloadingWorkerMetadata(dict.fromkeys([*stores, *jobs.load_jobs], 1))
        loaded = {job.req_id for job in jobs.load_jobs.values()}
        return KVConnectorOutput(finished_recving=loaded, kv_connector_worker_meta=done)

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
            draft = scheduled.scheduled_spec_decode_tokens.get(name, [])
            if self._scheduler.num_spec_tokens:  # it reads its own, or zeros where it has none
                draft = (sequence.draft or [0] * len(draft))[: len(draft)]
            sequence.draft = draft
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
        end, hashes = sequence.computed + count, _hashes(sequence.history + sequence.draft)
        for (size, has_state, _), table in zip(self._groups, sequence.tables, strict=True):
            if has_state:
                self._blocks[table[(end - 1) // size]] = {"state": hashes[end]}
                continue
            for at in range(sequence.computed, end):
                self._blocks.setdefault(table[at // size], {})[at % size] = hashes[at + 1]

    def _check(self, name, sequence, is_recurrent):
        """All that the sequence's next token reads, in the layers of one kind."""
        end, hashes = sequence.computed, _hashes(sequence.history)
        for (size, has_state, window), table in zip(self._groups, sequence.tables, strict=True):
            if has_state == is_recurrent:
                for at in range(max(end - (1 if is_recurrent else window - 1), 0), end):
                    block, slot = divmod(at, size)
                    held = self._blocks.get(table[block], {}).get("state" if is_recurrent else slot)
                    assert held == hashes[at + 1], f"request {name} reads a wrong slot at {at}"

    def _sample(self, scheduled, masks):
        sampled = {name: [] for name in scheduled.num_scheduled_tokens}
        first = 0
        for name in masks.structured_output_request_ids if masks else ():
            sequence = self._sequences[name]
            width = 1 + len(sequence.draft)
            rows = masks.grammar_bitmask[first : first + masks.limits.get(name, width)]
            first += masks.stride if releases.HAS_FIXED_MASK_ROWS else width
            sampled[name] = self._verify(sequence, rows)
            sequence.draft = self.propose(name, sequence.history)
            if sequels := masks.sequels.get(name):
                forced = sequels[len(sampled[name]) - 1][: len(sequence.draft)]
                sequence.draft[: len(forced)] = forced
        return runner_output(sampled)

    def _verify(self, sequence, rows):
        sampled = []
        for row, drafted in zip(rows, [*sequence.draft, None], strict=False):
            sampled.append(self._model.choose(sequence.history + sampled, row))
            if sampled[-1] != drafted:
                break
        sequence.history += sampled
        sequence.computed -= 1 + len(sequence.draft) - len(sampled)
        self.accepted += len(sampled) - 1
        return sampled
