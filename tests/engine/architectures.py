"""The kinds of tiny model. Each hybrid has one recurrent layer, and one of attention."""

import torch
from transformers import (
    GraniteMoeHybridConfig,
    GraniteMoeHybridForCausalLM,
    LlamaConfig,
    LlamaForCausalLM,
    Qwen2Config,
    Qwen2ForCausalLM,
    Qwen3_5ForCausalLM,
    Qwen3_5TextConfig,
)


def llama(**sizes):
    return LlamaForCausalLM(LlamaConfig(**sizes))


def qwen2(**sizes):
    return Qwen2ForCausalLM(Qwen2Config(**sizes, num_key_value_heads=2))


def gated_delta(**sizes):
    """Qwen 3.5. In bfloat16, since vLLM's CPU kernels for it take nothing else."""
    config = Qwen3_5TextConfig(
        **sizes | {"num_attention_heads": 4},
        num_key_value_heads=4,
        head_dim=64,
        layer_types=["linear_attention", "full_attention"],
        linear_num_key_heads=1,
        linear_num_value_heads=1,
        linear_key_head_dim=64,
        linear_value_head_dim=64,
    )
    return _with_long_memory(Qwen3_5ForCausalLM(config)).bfloat16().float()


def mamba(**sizes):
    """Granite 4.0 H, with Mamba-2."""
    return _with_long_memory(_granite(["linear_attention", "full_attention"], sizes))


def granite_micro(**sizes):
    """A hybrid by its class, with no recurrent layer."""
    return _granite(["full_attention"] * 2, sizes | {"position_embedding_type": "rope"})


def _granite(layer_types, sizes):
    config = GraniteMoeHybridConfig(
        **sizes,
        layer_types=layer_types,
        attention_multiplier=1 / 8,
        num_local_experts=0,
        num_experts_per_tok=0,
        shared_intermediate_size=sizes["intermediate_size"],
        mamba_n_heads=4,
        mamba_d_state=16,
        mamba_chunk_size=16,
    )
    return GraniteMoeHybridForCausalLM(config)


@torch.no_grad()
def _with_long_memory(model):
    """As initialised, a state forgets within a token or two, and a wrong one would not show."""
    for name, weights in model.named_parameters():
        if name.endswith("A_log"):
            weights.fill_(-3)
    return model
