"""A vLLM plug-in with the operators that V2 needs on a CPU, and that a build lacks or botches."""

from importlib.metadata import packages_distributions

import torch


def register():
    if "vllm" in packages_distributions()["vllm"]:
        _supply_attention()
    else:
        _mend_convolution()


def _mend_convolution():
    """For a row with less than a whole draft, the CPU build puts the new inputs too far back.

    Beside a drafter, even stock vLLM then gets a prompt wrong that ends in a chunk of one token.
    """
    from vllm.model_executor.layers.mamba.ops.cpu import gdn_attention

    forward = gdn_attention._spec_forward

    def forward_and_move(layer, metadata, mixed, b, a, inputs, state, width, length):
        output = forward(layer, metadata, mixed, b, a, inputs, state, width, length)
        counts = metadata.spec_query_start_loc.diff().tolist()
        for slot, count in zip(metadata.spec_state_indices_tensor[:, 0], counts, strict=False):
            inputs[slot, :, width - 2 : width - 2 + count] = inputs[slot, :, -count:].clone()
        return output

    if not torch.cpu._is_amx_tile_supported():  # with AMX, it mostly takes another kernel
        gdn_attention._spec_forward = forward_and_move


def _supply_attention():
    """With it, the CUDA build runs a dense model."""
    from vllm import _cpu_ops
    from vllm.model_executor.custom_op import CustomOp

    torch.ops._C.init_cpu_memory_env = _cpu_ops.cpu_attn_get_scheduler_metadata = _nothing
    _cpu_ops.cpu_attn_reshape_and_cache, _cpu_ops.cpu_attention_with_kv_cache = _write, _attend
    CustomOp.enabled = classmethod(lambda _: False)


def _nothing(*_, **__):
    return None


def _write(keys, values, key_cache, value_cache, slots, *_, **__):
    """A cache is indexed by block, head and place in the block."""
    (tokens,), size = torch.where(slots >= 0), key_cache.shape[2]
    for cache, new in ((key_cache, keys), (value_cache, values)):
        cache[slots[tokens] // size, :, slots[tokens] % size] = new[tokens]


def _attend(*, query, key_cache, value_cache, output, query_start_loc, seq_lens, **named):
    bounds, size = query_start_loc.tolist(), key_cache.shape[2]
    for first, end, length, table in zip(
        bounds, bounds[1:], seq_lens.tolist(), named["block_table"], strict=False
    ):
        places = torch.arange(length)
        keys, values = (
            c[table[places // size], :, places % size] for c in (key_cache, value_cache)
        )
        output[first:end] = torch.nn.functional.scaled_dot_product_attention(
            *(each.transpose(0, 1) for each in (query[first:end], keys, values)),
            attn_mask=places <= torch.arange(length - end + first, length)[:, None],
            scale=named["scale"],
            enable_gqa=True,
        ).transpose(0, 1)
