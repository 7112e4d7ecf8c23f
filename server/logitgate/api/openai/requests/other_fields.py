"""The fields of other servers that an endpoint here may lack. docs/migrating.md lists them."""

from typing import Any, NamedTuple


class Unsupported(NamedTuple):
    neutral: tuple[Any, ...] = ()
    """The values that change nothing, and so are accepted."""
    advice: str = ""


# fmt: off
NO_EFFECT = frozenset({
    # They are about billing, storage, caches and logs.
    "access_programs", "cache_control", "cache_prompt", "chat_id", "client_metadata",
    "custom_labels", "keep_alive", "metadata", "n_cache_reuse", "prompt_cache_key",
    "prompt_cache_retention", "request_id", "rid", "safety_identifier",
    "service_tier", "session_id", "storage_routing", "store", "user",
    # They say where or how fast the same answer is made, or ask for reports on that.
    "backend_sampling", "data_parallel_rank", "disagg_local_prefill", "disagg_prefill_dp_rank",
    "guided_decoding_backend", "id_slot", "prediction", "return_cached_tokens_details",
    "return_progress", "return_spec_tokens_details", "routed_dp_rank", "speculative.n_max",
    "speculative.n_min", "speculative.p_min", "stream_interval", "stream_reasoning",
    "timings_per_token", "usage", "num_ctx",
    # They only tune something that is refused, or that this server never does.
    "adaptive_decay", "background_options", "dry_allowed_length", "dry_base", "dry_penalty_last_n",
    "dry_sequence_breakers", "dynatemp_exponent", "image", "images_config", "length_penalty",
    "max_dynamic_patch", "max_tool_calls", "media_io_kwargs", "min_dynamic_patch", "mirostat_eta",
    "mirostat_tau", "mm_payload", "mm_processor_kwargs", "n_discard", "n_keep",
    "parallel_tool_calls", "preserved_tokens", "return_flat_raw_top_logprobs_b64",
    "return_mm_kwargs", "routed_experts_prompt_start", "routed_experts_start_len",
    "sampling_logprobs_mode", "spaces_between_special_tokens", "use_audio_in_video", "video_config",
    "xtc_threshold", "early_stopping",
})
# fmt: on

IMAGE_TUNING = (
    "image", "images_config", "max_dynamic_patch", "max_pixels", "media_io_kwargs",
    "min_dynamic_patch", "min_pixels", "mm_payload", "mm_processor_kwargs", "resized_height",
    "resized_width",
)  # fmt: skip
"""These would change what the model sees, so a request that has images cannot have them."""

_STATELESS = "This server stores nothing: send the earlier items in input."
_SAMPLERS = "Use temperature, top_p, top_k, min_p and the penalties."
_CHAT = "Use /v1/chat/completions."
_LOGPROBS = "Use logprobs, in chat or completions."
_LLAMA_CPP_SAMPLERS = "penalties dry top_n_sigma top_k typ_p top_p min_p xtc temperature"


def _each(names: str, *neutral: Any, advice: str = "") -> dict[str, Unsupported]:
    return dict.fromkeys(names.split(), Unsupported(neutral, advice))


REFUSED = {
    **_each("conversation previous_response_id prompt", "", advice=_STATELESS),
    **_each("background", False, advice=_STATELESS),
    **_each("context_management previous_input_messages", [], advice=_STATELESS),
    **_each("session_params", {}, advice=_STATELESS),
    **_each("audio moderation prompt_embeds task web_search_options"),
    **_each("bootstrap_host bootstrap_port bootstrap_room"),
    **_each("modalities", ["text"], []),
    **_each("suffix", ""),
    **_each("echo", False, advice="Use /v1/completions."),
    **_each("input_ids", [], advice="Use /v1/completions, whose prompt can be token ids."),
    **_each("tools functions", [], advice=_CHAT),
    **_each("tool_choice function_call", "none", "auto", advice=_CHAT),
    **_each("thinking_token_budget", -1, 0, advice=_CHAT),
    **_each("enable_thinking", False, advice=_CHAT),
    **_each("chat_template_kwargs", {}, advice=_CHAT),
    **_each("reasoning_format", "auto", "deepseek"),
    **_each("separate_reasoning parse_tool_calls skip_special_tokens", True),
    **_each("reasoning_in_content thinking_forced_open", False),
    **_each("logprobs top_logprobs n_probs", 0, advice=_LOGPROBS),
    **_each("logprob_token_ids", [], advice=_LOGPROBS),
    **_each("post_sampling_probs", False, advice=_LOGPROBS),
    **_each("prompt_logprobs", advice="Use /v1/completions with echo and logprobs."),
    **_each("allowed_token_ids", [], advice="Use choice or a grammar."),
    **_each("bad_words", [], advice="Use logit_bias."),
    **_each("stop_regex", "", [], advice="Use stop."),
    **_each("truncation_side", "left"),
    **_each("guided_whitespace_pattern whitespace_pattern", "", advice="Use json_layout."),
    **_each("grammar_lazy", False, advice="Use structural_tag."),
    **_each("grammar_triggers", [], advice="Use structural_tag."),
    **_each("chat_template", "", advice="Start the server with --chat-template."),
    **_each("documents", [], advice="Put them in chat_template_kwargs."),
    **_each("extra_key", "", advice="Use cache_salt."),
    **_each("extra_body options", {}, advice="Put its fields at the top of the body."),
    **_each("lora lora_path response_fields", "", []),
    **_each("custom_logit_processor logits_processors", "", []),
    **_each("custom_params ec_transfer_params kv_transfer_params vllm_xargs", {}),
    **_each("repetition_detection", {}),
    **_each("use_beam_search watermarking enable_response_messages", False),
    **_each("watermark", {}, {"enabled": False}),
    **_each("typical_p typ_p tfs_z", 1, advice=_SAMPLERS),
    **_each("dry_multiplier dynatemp_range mirostat top_a xtc_probability", 0, advice=_SAMPLERS),
    **_each("top_n_sigma", -1, 0, advice=_SAMPLERS),
    **_each("adaptive_target", -1, advice=_SAMPLERS),
    **_each("min_keep", 0, 1, advice=_SAMPLERS),
    **_each("samplers", [], _LLAMA_CPP_SAMPLERS.split(), advice=_SAMPLERS),
    **_each("n_indent", 0),
    **_each("t_max_predict_ms", -1, 0, advice="Use max_tokens."),
    **_each(
        "return_flat_raw_output_top_logprobs return_hidden_states return_input_ids_in_sglext "
        "return_meta_info return_output_ids_in_sglext return_routed_experts return_sampling_mask",
        False,
    ),
    **_each(
        "return_prompt_text return_prompt_token_ids return_token_ids return_token_offsets "
        "return_tokens return_tokens_as_token_ids",
        False,
        advice="See trace, /tokenize and /detokenize.",
    ),
}
