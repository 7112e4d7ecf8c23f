"""All of vLLM that logitgate overrides, replaces, writes to, or reads though it is private.

A write to an attribute that vLLM has renamed would pass silently, so each is checked at start-up.
"""

import inspect
from fnmatch import fnmatch
from pkgutil import resolve_name
from typing import Any, Literal

from logitgate.engine.vllm import releases
from logitgate.errors import StartupError

Part = Literal["core", "V1", "V2", "CPU", "CPU adapters"]
"""Each is checked by the process that uses it, since a model runner is slow to import."""

_DRAFT_CHECK = "trim_spec_tokens" if releases.HAS_FIXED_MASK_ROWS else "validate_tokens"
_LOGPROBS = (
    {"v1.engine:EngineCoreOutputs": "packed_logprobs"}
    if releases.PACKS_LOGPROBS
    else {"v1.engine:EngineCoreOutput": "new_logprobs"}
)

# A callable is listed with the parameters that have to follow its first. A `*` is any one.
SEAM: dict[Part, dict[str, str]] = {
    "core": {
        "v1.core.sched.scheduler:Scheduler": f"""
            add_request(request) schedule() get_grammar_bitmask(scheduler_output) has_requests()
            update_from_output(scheduler_output,model_runner_output) make_spec_decoding_stats()
            make_stats(spec_decoding_stats) _update_after_schedule(scheduler_output)
            _free_request(request) _preempt_request(request,timestamp) num_spec_tokens
            _update_request_with_output(request,new_token_ids,is_stale)
            {"use_v2_model_runner reset_preempted_req_ids" * releases.HAS_V1_RUNNER}""",
        "v1.core.kv_cache_manager:KVCacheManager": "cache_blocks(request,num_computed_tokens)",
        "v1.core.sched.output:NewRequestData": "prompt_token_ids mm_features",
        "v1.core.sched.output:SchedulerOutput": "scheduled_new_reqs",
        "v1.core.sched.output:CachedRequestData": """
            req_ids new_block_ids num_computed_tokens num_output_tokens""",
        **_LOGPROBS,
        "v1.request:Request": """
            status stop_reason structured_output_request spec_token_ids num_computed_tokens
            num_output_placeholders num_stale_output_tokens drop_stale_output
            next_decode_eligible_step _all_token_ids""",
        "v1.structured_output:StructuredOutputManager": f"""
            accept_tokens(request) {_DRAFT_CHECK}(request)""",
        "v1.structured_output.request:StructuredOutputRequest": "_grammar",
        "v1.engine.core:EngineCoreProc": "_process_engine_step() _handle_client_request()",
        "v1.engine.output_processor:OutputProcessor": "process_outputs(engine_core_outputs)",
        "renderers.base:BaseRenderer": "_mm_executor",
        "v1.metrics.stats:RequestStateStats": "last_token_ts",
        "sampling_params:SamplingParams": (
            "_validate_spec_decode(speculative_config)" * releases.HAS_V1_RUNNER
        ),
        "config:ParallelConfig": "_api_process_count _api_process_rank",
        "config:SpeculativeConfig": "enable_adaptive_verification",
        "config:SchedulerConfig": "scheduler_cls",
        "engine.arg_utils:AsyncEngineArgs": """
            _api_process_count worker_cls dtype async_scheduling limit_mm_per_prompt""",
    },
    "V1": {
        "v1.worker.gpu_model_runner:GPUModelRunner": """
            sample_tokens(grammar_output) _sample(logits,spec_decode_metadata)
            _prepare_inputs(scheduler_output,num_scheduled_tokens) execute_model_state""",
    },
    "V2": {
        "v1.worker.gpu.model_runner:GPUModelRunner": """
            sample_tokens(grammar_output) sample(hidden_states,input_batch,grammar_output)
            prepare_inputs(scheduler_output) structured_outputs_worker req_states
            decode_query_len""",
        "v1.worker.gpu.model_runner": "sort_batch_req_ids(draft_tokens,decode_query_len)",
        "v1.worker.gpu.spec_decode.speculator:BaseSpeculator": "propose(input_batch)",
        "v1.worker.gpu.sample.output:SamplerOutput": "sampled_token_ids",
        "v1.worker.gpu.spec_decode.rejection_sampler": """
            rejection_sample(*,draft_sampled,cu_num_logits,pos,*,expanded_idx_mapping,*,temperature,seed)""",
        "v1.worker.gpu.structured_outputs:StructuredOutputsWorker": """
            apply_grammar_bitmask(logits,input_batch) mask_stride""",
        "v1.worker.gpu.async_utils:AsyncOutput": "model_runner_output",
        "v1.worker.gpu.states:RequestState": """
            add_request(req_id) remove_request(req_id) draft_tokens""",
        "v1.worker.gpu.buffer_utils:StagedWriteTensor": "stage_write(index,start)",
    },
    "CPU": {"v1.worker.cpu_worker:CPUWorker": "sample_tokens(grammar_output) model_runner"},
    "CPU adapters": {
        "lora.ops.torch_ops.lora_ops": "bgmv_expand bgmv_expand_slice",
        "lora.punica_wrapper.punica_cpu:PunicaWrapperCPU": "add_lora_logits()",
    },
}


def check_seam(part: Part) -> None:
    for path, members in SEAM[part].items():
        try:
            owner = resolve_name(f"vllm.{path}")
        except (ImportError, AttributeError):
            raise StartupError(f"this vLLM build has no {path}") from None
        for member in members.split():
            if not _has(owner, member):
                raise StartupError(f"this vLLM build has changed {member} of {path}")


def _has(owner: Any, member: str) -> bool:
    name, is_method, parameters = member.removesuffix(")").partition("(")
    if not is_method:
        return hasattr(owner, name) or name in _attributes(owner)
    if not callable(method := getattr(owner, name, None)):
        return False
    expected = parameters.split(",") if parameters else []
    found = list(inspect.signature(method).parameters)[1:]
    return len(found) >= len(expected) and all(map(fnmatch, found, expected))


def _attributes(owner: Any) -> set[str]:
    """Those that its instances get, as far as annotations and their own methods tell."""
    names: set[str] = set()
    for kind in getattr(owner, "__mro__", ()):
        names.update(inspect.get_annotations(kind))
        for method in filter(inspect.isfunction, vars(kind).values()):
            names.update(inspect.unwrap(method).__code__.co_names)
    return names
