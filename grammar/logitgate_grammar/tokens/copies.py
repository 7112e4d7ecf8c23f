"""Copies of a tokenizer. Saving and loading a large one would take seconds each time."""

import json
from typing import Any

from tokenizers import Tokenizer
from tokenizers.models import Model, WordLevel

_STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")


def copy_tokenizer(tokenizer: Tokenizer, *, special_as_text: bool) -> Tokenizer:
    """It shares the original's model, and neither pads nor truncates."""
    copy = _with_added_tokens(_with_stages(tokenizer, tokenizer.model), tokenizer)
    copy.encode_special_tokens = special_as_text
    return copy


def for_continuations(tokenizer: Tokenizer) -> Tokenizer:
    """A copy that adds no leading space and reads the names of special tokens as text."""
    config = json.loads(_with_stages(tokenizer, WordLevel()).to_str())
    config |= {key: _without_prefix(config.get(key)) for key in ("normalizer", "pre_tokenizer")}
    stages = Tokenizer.from_str(json.dumps(config))
    copy = _with_added_tokens(_with_stages(stages, tokenizer.model), tokenizer)
    copy.encode_special_tokens = True
    return copy


def for_decoding(tokenizer: Tokenizer) -> Tokenizer:
    """A copy without the merges, which are most of a tokenizer's size."""
    model = WordLevel(tokenizer.get_vocab(with_added_tokens=False), "")
    return _with_added_tokens(_with_stages(tokenizer, model), tokenizer)


def _with_stages(tokenizer: Tokenizer, model: Model) -> Tokenizer:
    copy = Tokenizer(model)
    for name in _STAGES:
        if (stage := getattr(tokenizer, name)) is not None:
            setattr(copy, name, stage)
    return copy


def _with_added_tokens(copy: Tokenizer, tokenizer: Tokenizer) -> Tokenizer:
    """In the order of their ids, which is how a tokenizer's file is loaded too."""
    copy.add_tokens([added for _, added in sorted(tokenizer.get_added_tokens_decoder().items())])
    return copy


def _without_prefix(part: Any) -> Any:
    if isinstance(part, list):
        return [kept for kept in map(_without_prefix, part) if kept is not None]
    if not isinstance(part, dict):
        return part
    if part.get("type") == "Prepend":
        return None
    changes = {"add_prefix_space": False, "prepend_scheme": "never"}
    return {key: changes.get(key, _without_prefix(value)) for key, value in part.items()}
