"""Copies of a tokenizer. Saving and loading a large one would take seconds each time."""

import json
from typing import Any

from tokenizers import AddedToken, Tokenizer
from tokenizers.models import Model, WordLevel

_STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")


def copy_tokenizer(tokenizer: Tokenizer, *, special_as_text: bool) -> Tokenizer:
    """It shares the original's model, and neither pads nor truncates."""
    copy = _assembled(tokenizer, tokenizer.model, tokenizer.get_added_tokens_decoder())
    copy.encode_special_tokens = special_as_text
    return copy


def for_continuations(tokenizer: Tokenizer) -> Tokenizer:
    """A copy that adds no leading space and reads the names of special tokens as text."""
    config = json.loads(_assembled(tokenizer, WordLevel(), {}).to_str())
    config |= {key: _without_prefix(config.get(key)) for key in ("normalizer", "pre_tokenizer")}
    stages = Tokenizer.from_str(json.dumps(config))
    copy = _assembled(stages, tokenizer.model, tokenizer.get_added_tokens_decoder())
    copy.encode_special_tokens = True
    return copy


def for_decoding(tokenizer: Tokenizer) -> Tokenizer:
    """A copy without the merges, which are most of a tokenizer's size."""
    model = WordLevel(tokenizer.get_vocab(with_added_tokens=False), "")
    return _assembled(tokenizer, model, tokenizer.get_added_tokens_decoder())


def _assembled(stages: Tokenizer, model: Model, added: dict[int, AddedToken]) -> Tokenizer:
    copy = Tokenizer(model)
    for name in _STAGES:
        if (stage := getattr(stages, name)) is not None:
            setattr(copy, name, stage)
    # In the order of their ids, which is how a tokenizer's file is loaded too.
    copy.add_tokens([token for _, token in sorted(added.items())])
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
