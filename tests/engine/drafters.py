"""Tiny drafters. Each takes a model's folder, saves its weights, and gives its speculative config.

A head is random, but leans to repeating the last token, so that a test can have it be mostly right.
That takes a model with tied embeddings.
"""

import json

import torch
from safetensors.torch import load_file, save_file

_LEAN = 0.1
"""Of a head's random weights, beside those that pass the last token on."""


def ngrams(folder):
    return {"method": "ngram_gpu", "prompt_lookup_max": 1}


def itself(folder):
    """Right wherever the mask and the bias leave the model its first choice."""
    return {"method": "draft_model", "model": str(folder)}


def eagle(folder):
    weights = _layer(folder, "layers.0.") | {"fc.weight": _joining(folder, embedding_at=0)}
    del weights["layers.0.input_layernorm.weight"]
    return {"method": "eagle", "model": _save_head(folder, weights)}


def eagle3(folder):
    """This one is random throughout."""
    weights, width = _layer(folder, "layers.0."), _config(folder)["hidden_size"]
    for name in (f"layers.0.self_attn.{part}_proj.weight" for part in "qkv"):
        weights[name] = weights[name].repeat(1, 2)
    weights |= dict.fromkeys(["norm.weight", "layers.0.hidden_norm.weight"], torch.ones(width))
    weights["fc.weight"] = _joining(folder, embedding_at=0)
    layers = {"eagle_aux_hidden_state_layer_ids": [0, 1], "num_aux_hidden_states": 2}
    return {"method": "eagle3", "model": _save_head(folder, weights, **layers)}


def mimo_mtp(folder):
    """MiMo is Qwen 2 with a head."""
    prefix, ones = "model.mtp_layers.0.", torch.ones(_config(folder)["hidden_size"])
    norms = {f"{prefix}{name}_layernorm.weight": ones for name in ("token", "hidden", "final")}
    joining = {f"{prefix}input_proj.weight": _joining(folder, embedding_at=1)}
    _save(_layer(folder, prefix) | norms | joining, folder / "mtp.safetensors")
    return _with_mtp(folder, architectures=["MiMoForCausalLM"], num_nextn_predict_layers=1)


def qwen_mtp(folder):
    zeros = torch.zeros(_config(folder)["hidden_size"])  # its norms add one
    names = ("norm", "pre_fc_norm_hidden", "pre_fc_norm_embedding")
    weights = _layer(folder, "mtp.layers.0.") | {f"mtp.{name}.weight": zeros for name in names}
    weights["mtp.fc.weight"] = _joining(folder, embedding_at=0)
    _save(weights, folder / "mtp.safetensors")
    return _with_mtp(folder, mtp_num_hidden_layers=1)


def _config(folder):
    return json.loads((folder / "config.json").read_text())


def _layer(folder, prefix):
    """A faint copy of the model's last layer, which has attention."""
    weights = load_file(folder / "model.safetensors").items()
    ends = ((name.partition("layers.1.")[2], each) for name, each in weights)
    return {prefix + end: each * (_LEAN if each.ndim > 1 else 1) for end, each in ends if end}


def _joining(folder, embedding_at):
    """It takes the last token's embedding beside the model's hidden state."""
    width = _config(folder)["hidden_size"]
    halves = [torch.randn(width, width, generator=torch.manual_seed(0)) * _LEAN / width]
    halves.insert(embedding_at, torch.eye(width))
    return torch.cat(halves, 1)


def _save(weights, path):
    save_file({name: each.clone() for name, each in weights.items()}, path)


def _save_head(folder, weights, **fields):
    (head := folder.with_name(f"{folder.name}-head")).mkdir()
    _save(weights, head / "model.safetensors")
    config = _config(folder) | {"num_hidden_layers": 1} | fields
    (head / "config.json").write_text(json.dumps(config))
    return str(head)


def _with_mtp(folder, **fields):
    (folder / "config.json").write_text(json.dumps(_config(folder) | fields))
    return {"method": "mtp"}
