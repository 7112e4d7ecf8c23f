"""What differs between vLLM's releases for code that plays a worker."""

from types import SimpleNamespace
from typing import Any

import torch
from vllm.v1 import kv_cache_interface as kv
from vllm.v1.core.single_type_kv_cache_manager import (
    FullAttentionManager,
    MambaManager,
    SlidingWindowManager,
)
from vllm.v1.outputs import ModelRunnerOutput

from logitgate.engine.vllm import releases

_NAMES_MANAGERS = hasattr(kv, "KVCacheLayerConfig")
_BLOCK_BYTES = 1 << 22
"""Only offloading asks, to count the blocks that it has room for."""


def step_output(names: list[str], sampled: list[list[int]]) -> ModelRunnerOutput:
    places = [{name: i for i, name in enumerate(names)}] if releases.OUTPUT_HAS_PLACES else []
    return ModelRunnerOutput(names, *places, sampled_token_ids=sampled)


def attention_layer(block_size: int, window: int | None = None) -> Any:
    """What the smallest one needs of the KV cache: 8 bytes a token."""
    sizes = {"block_size": block_size, "num_kv_heads": 1, "head_size": 1, "dtype": torch.float32}
    sliding = {"sliding_window": window} if window else {}
    if _NAMES_MANAGERS:
        manager = SlidingWindowManager if window else FullAttentionManager
        return manager.layer_config(kv.AttentionSpec(**sizes), **sliding)
    return (kv.SlidingWindowSpec if window else kv.FullAttentionSpec)(**sizes, **sliding)


def recurrent_layer(block_size: int, is_cached: bool) -> Any:
    """`is_cached` says whether it leaves states in the prefix cache."""
    sizes = {"block_size": block_size, "shapes": ((1,),), "dtypes": (torch.float32,)}
    if _NAMES_MANAGERS:
        return MambaManager.layer_config(kv.MambaSpec(**sizes), enable_prefix_caching=is_cached)
    return kv.MambaSpec(**sizes, mamba_cache_mode="align" if is_cached else "none")


def group_of(name: str, layer: Any) -> Any:
    if _NAMES_MANAGERS:
        return kv.KVCacheGroup.from_layers({name: layer})
    return kv.KVCacheGroupSpec([name], layer)


def cache_config(blocks: int, groups: list[Any]) -> Any:
    config = kv.KVCacheConfig(blocks, [SimpleNamespace(size=blocks * _BLOCK_BYTES)], groups)
    layers = [name for group in groups for name in group.layer_names]
    config.pipeline_stages = [SimpleNamespace(bytes_per_block=_BLOCK_BYTES, layers=layers)]
    config.global_kv_cache_groups = groups
    return config
