"""The traps of the seam, on vLLM's real scheduler. The tests play the model runner."""

from copy import copy
from queue import Queue
from types import SimpleNamespace
from unittest import mock

import msgspec
import pytest
from vllm import AsyncEngineArgs
from vllm.usage.usage_lib import UsageContext
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import FinishReason
from vllm.v1.engine.core import EngineCoreProc
from vllm.v1.request import RequestStatus

from logitgate.engine.dispatch import Dispatcher
from logitgate.engine.vllm import async_scheduler, compatibility, releases
from logitgate.engine.vllm import scheduler as seam
from logitgate.engine.vllm.histories import keep_histories
from logitgate.errors import StartupError
from logitgate.workers import decoder
from logitgate.workers.channel import Addresses
from logitgate.workers.messages import Notes
from logitgate_grammar import Processor
from logitgate_grammar.decoding.fast import FastPath
from logitgate_grammar.masks.rows import allowed_tokens
from tests.engine.rig import PROMPT, Rig, configure, steady

JUMPY = r"\d and so then \d\d"
VETOING = r"x{200}|\d\d"
needs_v1 = pytest.mark.skipif(not releases.HAS_V1_RUNNER, reason="this vLLM has no V1 runner")
both_runners = pytest.mark.parametrize(
    "v2", [pytest.param(False, marks=needs_v1, id="V1"), pytest.param(True, id="V2")]
)


@pytest.fixture(scope="module")
def config():
    return configure()


@pytest.fixture(scope="module")
def vocabulary(config):
    return seam.vocabulary_loader(config.model_config)()


@pytest.fixture
def rig(config, vocabulary, monkeypatch):
    steady(monkeypatch, vocabulary)
    return Rig(config, vocabulary)


@pytest.fixture
def ahead(rig, config, vocabulary):
    """Under async scheduling."""
    ahead = Rig(config, vocabulary, async_scheduler.AsyncConstrainedScheduler)
    ahead.scheduler.use_v2_model_runner = True
    return ahead


def resubmitted_history(scheduled, v2):
    (data,) = scheduled.scheduled_new_reqs
    assert scheduled.scheduled_cached_reqs.req_ids == []
    return data.prefill_token_ids if v2 else data.prompt_token_ids, data.num_computed_tokens


@both_runners
def test_a_jump_is_resubmitted_once(rig, vocabulary, v2):
    rig.scheduler.use_v2_model_runner = v2
    rig.add("a", JUMPY)
    answer = rig.step("1")["a"].new_token_ids
    assert vocabulary.decode(answer).startswith("1 and so then")
    scheduled = rig.schedule()
    assert resubmitted_history(scheduled, v2) == (PROMPT + answer, len(PROMPT))
    assert scheduled.scheduled_new_reqs[0].sampling_params.extra_args == {}
    rig.sample(scheduled, "2" if vocabulary.decode(answer).endswith(" ") else " ")
    assert rig.schedule().scheduled_cached_reqs.req_ids == ["a"]


@both_runners
def test_a_request_preempted_after_a_jump_resumes_with_the_jump(rig, v2):
    rig.scheduler.use_v2_model_runner = v2
    request = rig.add("a", JUMPY)
    answer = rig.step("1")["a"].new_token_ids
    rig.preempt(request)
    assert resubmitted_history(rig.schedule(), v2) == (PROMPT + answer, 0)


@both_runners
def test_a_veto_samples_the_position_again_without_the_token(rig, vocabulary, v2):
    rig.scheduler.use_v2_model_runner = v2
    rig.add("a", VETOING, jump=False)
    assert rig.step("x") == {}
    scheduled = rig.schedule()
    (token,) = vocabulary.encode("x")
    assert not rig.masks.grammar_bitmask[0, token // 32] >> token % 32 & 1
    if v2:
        assert resubmitted_history(scheduled, v2) == (PROMPT, len(PROMPT) - 1)
    else:  # a resubmission would reset its penalties
        cached = scheduled.scheduled_cached_reqs
        assert (cached.num_computed_tokens, cached.num_output_tokens) == ([len(PROMPT) - 1], [0])


def test_a_stale_veto_leaves_the_counters_alone(rig):
    request = rig.add("a", VETOING, jump=False)
    scheduled = rig.schedule()
    rig.preempt(request)
    assert rig.sample(scheduled, "x") == {}
    assert request.num_computed_tokens == 0


def test_a_jump_disowns_the_step_started_ahead_and_holds_up_no_free_request(ahead):
    ahead.add("a", JUMPY)
    ahead.add("free")
    first, second = ahead.schedule(), ahead.schedule()
    answer = ahead.sample(first, "1")["a"].new_token_ids
    third = ahead.schedule()
    (data,) = third.scheduled_new_reqs
    assert (data.prefill_token_ids, data.num_computed_tokens) == (PROMPT + answer, len(PROMPT))
    assert list(ahead.sample(second, "x")) == ["free"]
    assert list(ahead.sample(third, "2")) == ["a", "free"]


def engine_of(rig, monkeypatch, text):
    """As much of vLLM's loop as our step needs. It lists what each of its own steps did."""
    engine = SimpleNamespace(scheduler=rig.scheduler, batch_queue=[], input_queue=Queue(), did=[])

    def take_step(_):
        if rig.scheduler.has_requests():
            engine.batch_queue.append(scheduled := rig.schedule())
            engine.did.append(scheduled.num_scheduled_tokens)
        if len(engine.batch_queue) == 2 or not rig.scheduler.has_requests():
            rig.sample(engine.batch_queue.pop(0), text)
            engine.did.append("read")

    monkeypatch.setattr(async_scheduler, "_take_step", take_step)
    return engine


def test_a_likely_jump_is_awaited_without_an_empty_step(ahead, monkeypatch):
    request = ahead.add("a", JUMPY)
    monkeypatch.setattr(seam.hosted_by(request), "jump_chance", lambda: 1)
    engine = engine_of(ahead, monkeypatch, "1")
    for _ in range(2):
        EngineCoreProc._process_engine_step(engine)
    assert engine.did == [{"a": len(PROMPT)}, "read", {"a": request.num_output_tokens}]
    assert request.num_output_tokens > 1


def test_an_unlikely_jump_is_not_awaited(ahead, monkeypatch):
    monkeypatch.setattr(seam.hosted_by(ahead.add("a", "[0-9]+")), "jump_chance", lambda: 0)
    engine = engine_of(ahead, monkeypatch, "1")
    for _ in range(2):
        EngineCoreProc._process_engine_step(engine)
    assert engine.did == [{"a": len(PROMPT)}, {"a": 1}, "read"]


def test_a_jump_that_would_save_nothing_is_forced_by_masks(ahead, vocabulary):
    ahead.add("a", r"\d=\d\d")
    first, second = ahead.scheduler.schedule(), ahead.scheduler.schedule()
    assert ahead.sample(first, "1")["a"].new_token_ids == vocabulary.encode("1")
    (row,) = ahead.scheduler.get_grammar_bitmask(second).grammar_bitmask
    assert allowed_tokens(row).tolist() == vocabulary.encode("=")
    assert ahead.schedule().scheduled_new_reqs == []
    assert ahead.sample(second, "=")["a"].new_token_ids == vocabulary.encode("=")


@pytest.mark.parametrize(("graph_seconds", "jumps"), [(0, True), (0.02, False)])
def test_a_jump_is_weighed_against_the_measured_loss_of_the_graph(
    ahead, monkeypatch, graph_seconds, jumps
):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(async_scheduler, "perf_counter", lambda: clock.now)
    requests = [ahead.add(name, r"\d{3} and so then \d\d", prompt=[100]) for name in "abcd"]
    for step in range(3):
        if step == 1:
            ahead.add("free", prompt=[100, 101])
        scheduled = ahead.schedule()
        clock.now += 0.005 + graph_seconds * (step == 1)
        ahead.sample(scheduled, "1")
    assert (requests[0].num_output_tokens > 3) == jumps


def test_a_forced_prefix_that_the_prompt_lacks_is_forced(rig, vocabulary):
    rig.add("a", r"so it is \d\d")
    scheduled = rig.schedule()
    assert allowed_tokens(rig.masks.grammar_bitmask[0]).tolist() == vocabulary.encode("so")
    assert vocabulary.decode(rig.sample(scheduled, "so")["a"].new_token_ids).startswith("so it is")


def test_a_veto_disowns_the_step_started_ahead(ahead):
    ahead.add("a", VETOING, jump=False)
    first, second = ahead.schedule(), ahead.schedule()
    assert ahead.sample(first, "x") == {}
    assert resubmitted_history(ahead.schedule(), v2=True) == (PROMPT, len(PROMPT) - 1)
    assert ahead.sample(second, "1") == {}


@needs_v1
@pytest.mark.parametrize("accepted", [0, 1, 2])
def test_only_the_verified_part_of_a_draft_stays_computed(rig, vocabulary, accepted):
    request = rig.add("a", r"[a-z ]*\d is all", prompt=vocabulary.encode(" one two three four"))
    rig.step(" one")
    scheduled = rig.schedule()
    draft = scheduled.scheduled_spec_decode_tokens["a"]
    assert vocabulary.decode(draft).startswith(" two three")
    assert len(rig.masks.grammar_bitmask) == len(draft) + 1
    verified = vocabulary.decode(draft[:accepted])
    output = rig.sample(scheduled, f"{verified} five")["a"]
    assert vocabulary.decode(output.new_token_ids) == f"{verified} five"
    assert request.num_computed_tokens == request.num_tokens - 1


def test_the_outcome_leaves_with_the_last_tokens(rig, vocabulary):
    rig.add("a", r"\d is all")
    output = rig.step("1")["a"]
    assert output.new_token_ids == [*vocabulary.encode("1 is all"), vocabulary.eos_token]
    assert msgspec.json.decode(output.stop_reason, type=list[Notes])[-1].outcome.jumped == 2
    assert output.kv_transfer_params is None


def stall(rig, name):
    address = rig.workers.address_of(name)
    rig.workers.is_stalled = address.__eq__


def resume(rig):
    rig.workers.is_stalled = lambda _: False


def test_a_slow_compile_stalls_no_other_request(rig):
    rig.add("slow", JUMPY, wait=False)
    stall(rig, "slow")
    rig.add("free")
    assert list(rig.step("1")) == ["free"]
    resume(rig)
    assert set(rig.step("1")) == {"free", "slow"}


@both_runners
@pytest.mark.parametrize(
    ("pattern", "picked", "gain"),
    [(JUMPY, "1", "1 and so then"), (r"\d+", "1", "1"), (VETOING, "x", "")],
    ids=["jump", "plain", "veto"],
)
def test_a_slow_step_is_sat_out_and_not_sampled_again(rig, vocabulary, v2, pattern, picked, gain):
    rig.scheduler.use_v2_model_runner = v2
    request = rig.add("slow", pattern, jump=pattern != VETOING, is_costly=True)
    rig.add("other", "[0-9x]+")
    scheduled = rig.schedule()
    stall(rig, "slow")
    assert "slow" not in rig.sample(scheduled, picked)
    assert "slow" not in rig.schedule().num_scheduled_tokens
    resume(rig)
    scheduled = rig.schedule()
    late = list(request.output_token_ids)
    assert vocabulary.decode(late).rstrip() == gain
    assert scheduled.num_scheduled_tokens["slow"] == max(len(late), 1)
    is_resubmitted = "slow" in [data.req_id for data in scheduled.scheduled_new_reqs]
    assert is_resubmitted == (pattern == JUMPY or (v2 and not gain))
    assert (rig.sample(scheduled, "")["slow"].new_token_ids if late else []) == late


def test_the_work_of_a_request_that_has_left_is_given_up(rig, monkeypatch):
    rig.add("slow", JUMPY)
    scheduled = rig.schedule()
    stall(rig, "slow")
    rig.sample(scheduled, "1")
    rig.scheduler.finish_requests(["slow"], RequestStatus.FINISHED_ABORTED)
    rig.schedule()
    with mock.patch.object(Processor, "step") as step:
        resume(rig)
        for worker in rig.workers.workers.values():
            worker.take_turn()
    assert not step.called
    rig.add("next", JUMPY)
    assert list(rig.step("1")) == ["next"]


def test_a_step_whose_worker_is_lost_is_replayed_by_the_next(rig, vocabulary):
    request = rig.add("a", r"\d\d and so then \d\d")
    rig.step("1")
    scheduled = rig.schedule()
    rig.workers.kill(rig.workers.address_of("a"))
    assert rig.sample(scheduled, "2") == {}
    rig.schedule()
    assert vocabulary.decode(request.output_token_ids).startswith("12 and so then")


def test_an_answer_that_ends_every_worker_it_meets_is_given_up(rig):
    rig.add("bad", JUMPY)
    rig.add("free")
    scheduled, addresses = rig.schedule(), []
    rig.workers.is_stalled = lambda _: True
    rig.sample(scheduled, "1")
    while "bad" in rig.workers._link_of:
        addresses.append(rig.workers.address_of("bad"))
        rig.workers.kill(addresses[-1])
        rig.scheduler._exchange()
    assert ["costly" in address for address in addresses] == [False] * 2 + [True] * 5
    outputs = rig.step("1")
    assert (outputs["bad"].finish_reason, outputs["free"].finish_reason) == (
        FinishReason.ERROR,
        None,
    )


@needs_v1
def test_a_request_that_was_resubmitted_once_has_its_later_vetoes_resubmitted(rig):
    request = rig.add("a", r"\d(x{200}|\d\d)", jump=False)
    scheduled = rig.schedule()
    stall(rig, "a")
    rig.sample(scheduled, "1")
    rig.preempt(request)
    resume(rig)
    assert rig.step("x")["a"].new_token_ids == rig.vocabulary.encode("1")
    assert resubmitted_history(rig.schedule(), v2=False)[0] == list(request.all_token_ids)


def test_workers_that_cannot_be_reached_fail_only_their_answers(rig, vocabulary):
    rig.scheduler._workers = Dispatcher(Addresses("/no/such/folder", 2), vocabulary)
    rig.add("bad", JUMPY)
    rig.add("free")
    outputs = rig.step("1")
    assert (outputs["bad"].finish_reason, outputs["free"].finish_reason) == (
        FinishReason.ERROR,
        None,
    )
    for link in rig.scheduler._workers._links.values():
        link.socket.close()


def test_a_replay_that_comes_out_differently_fails(rig):
    request = rig.add("a", r"\d+")
    rig.step("1")
    seam.hosted_by(request).order.history[0] += 1
    rig.workers.kill(rig.workers.address_of("a"))
    assert rig.step("2") == {}
    assert rig.step("2")["a"].finish_reason == FinishReason.ERROR


def test_a_costly_answer_moves_and_leaves_the_others_of_its_constraint(rig, vocabulary):
    requests = [rig.add(str(number), r"\d+") for number in range(10)]
    assert ["hot" in rig.workers.address_of(name) for name in "0789"] == [False, False, True, True]
    worker = rig.workers.workers[rig.workers.address_of("9")]
    worker._is_patient = False
    worker._callers[0].decoders["9"]._seconds = 1
    for digit in "123":
        rig.step(digit)
    assert [rig.workers.address_of(name).split("/")[1][:3] for name in "89"] == ["hot", "cos"]
    assert {vocabulary.decode(request.output_token_ids) for request in requests} == {"123"}


@pytest.mark.parametrize(
    ("owner", "method"),
    [
        *((Processor, method) for method in ("start", "mask", "step")),
        (FastPath, "known_step"),
    ],
)
@pytest.mark.parametrize("fault", [ZeroDivisionError, BaseException], ids=["error", "panic"])
def test_a_faulty_processor_ends_only_its_request(rig, monkeypatch, owner, method, fault):
    monkeypatch.setattr(owner, method, mock.Mock(side_effect=fault))
    rig.add("bad", JUMPY)
    rig.add("free")
    outputs = rig.step("1")
    assert outputs["bad"].finish_reason == FinishReason.ERROR
    assert outputs["free"].finish_reason is None
    assert list(rig.step("1")) == ["free"]


def test_a_fault_in_scoring_a_known_step_ends_only_its_request(rig, monkeypatch):
    rig.add("first", r"\d+")
    for _ in range(3):
        rig.step("1")
    bad = seam.hosted_by(rig.add("bad", r"\d+", is_scored=True))
    monkeypatch.setattr(decoder, "chance_of", mock.Mock(side_effect=ZeroDivisionError))
    (token,) = rig.vocabulary.encode("1")
    rig.workers.send(bad.submit([token], [token], [{token: 1.0}], None))
    outputs = rig.step("1")
    assert outputs["bad"].finish_reason == FinishReason.ERROR
    assert outputs["first"].finish_reason is None


@pytest.mark.parametrize(
    "request_",
    [
        {"pattern": "("},
        {"pattern": r"other opening \d", "forced_prefix": (100,)},
    ],
)
def test_a_spec_that_cannot_be_followed_ends_only_its_request(rig, request_):
    rig.add("bad", **request_)
    rig.add("good", JUMPY)
    outputs = rig.step("1")
    assert outputs["bad"].finish_reason == FinishReason.ERROR
    assert outputs["good"].finish_reason is None


@pytest.mark.parametrize(
    ("part", "changes", "words"),
    [
        pytest.param("scheduler_config", {"async_scheduling_depth": 2}, "V1", marks=needs_v1),
        ("scheduler_config", {"async_scheduling_depth": 3}, "async"),
        ("speculative_config", {"rejection_sample_method": "synthetic"}, "logit_bias|not write"),
        ("parallel_config", {"pipeline_parallel_size": 2}, "pipeline"),
    ],
)
def test_what_the_seam_would_get_wrong_is_refused(config, part, changes, words):
    assert config.scheduler_config.async_scheduling is False
    changed = copy(config)
    setattr(changed, part, mock.Mock(**changes))
    with pytest.raises(StartupError, match=words):
        compatibility.check_config(changed)


def test_another_scheduler_is_refused():
    with pytest.raises(StartupError, match="scheduler-cls"):
        configure("--scheduler-cls=other.Scheduler")


def test_a_changed_vllm_is_refused(monkeypatch):
    monkeypatch.setattr(Scheduler, "_update_request_with_output", lambda self, request: None)
    with pytest.raises(StartupError, match="_update_request_with_output"):
        compatibility.check_vllm()
    monkeypatch.setattr("vllm.__version__", "0.33.0")
    with pytest.raises(StartupError, match=r"found 0\.33"):
        compatibility.check_vllm()


def test_a_newer_release_is_taken_with_a_warning(monkeypatch):
    monkeypatch.setattr("vllm.__version__", "0.100.0")
    with mock.patch.object(compatibility.logger, "warning") as warn:
        compatibility.check_vllm()
    assert "0.100.0" in warn.call_args.args


def test_the_batch_is_that_of_vllm_serve(monkeypatch):
    contexts, create = [], AsyncEngineArgs.create_engine_config
    monkeypatch.setattr(
        AsyncEngineArgs,
        "create_engine_config",
        lambda args, context=None: contexts.append(context) or create(args, context),
    )
    configure()
    assert set(contexts) == {UsageContext.OPENAI_API_SERVER}


def test_a_resubmission_writes_only_what_the_runner_lacks():
    writes = []

    class States:
        def __init__(self):
            self.slots, self.free_indices = {}, [1, 0]
            self.all_token_ids = SimpleNamespace(stage_write=lambda *write: writes.append(write))

        def remove_request(self, req_id):
            if (slot := self.slots.pop(req_id, None)) is not None:
                self.free_indices.append(slot)
            return slot

        def add_request(self, req_id, all_token_ids, num_computed_tokens):
            self.slots[req_id] = self.free_indices.pop()
            self.all_token_ids.stage_write(self.slots[req_id], 0, all_token_ids)

    def resubmit(tokens, computed):
        states.remove_request("a")
        states.add_request(req_id="a", all_token_ids=tokens, num_computed_tokens=computed)

    keep_histories(states := States())
    resubmit([5, 6, 7], computed=2)  # from the prefix cache
    resubmit([5, 6, 7, 8, 9], computed=3)
    states.remove_request("a")  # preempted, so that another may have had its slot
    resubmit([5, 6, 7, 8, 9], computed=4)
    assert writes == [(0, 0, [5, 6, 7]), (0, 3, [8, 9]), (0, 0, [5, 6, 7, 8, 9])]


def test_an_answer_that_nobody_watches_is_sent_in_batches(rig, vocabulary):
    rig.add("a", r"[0-9]{3}[.!]", is_watched=False)
    outputs = [rig.step(digit).get("a") for digit in "123."]
    assert [output and vocabulary.decode(output.new_token_ids) for output in outputs] == [
        "1", None, None, "23.",
    ]  # fmt: skip
