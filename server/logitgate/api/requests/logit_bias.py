"""`logit_bias`, as OpenAI's map or llama.cpp's list of pairs, by token id or by text."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictInt

from logitgate.errors import RequestError
from logitgate_grammar import Vocabulary

_MAX_TOKENS = 1024
_BAN = -100


def _false_bans(value: Any) -> Any:
    return _BAN if value is False else value


Bias = Annotated[float, Field(ge=-100, le=100), BeforeValidator(_false_bans)]
LogitBias = dict[str, Bias] | list[tuple[StrictInt | str, Bias]]


def token_biases(given: LogitBias, vocabulary: Vocabulary) -> dict[int, float]:
    """Text stands for each of its tokens. Raises RequestError."""
    pairs = [(_id_or_text(k), v) for k, v in given.items()] if isinstance(given, dict) else given
    biases: dict[int, float] = {}
    for count, (key, bias) in enumerate(pairs, 1):
        biases |= dict.fromkeys([key] if isinstance(key, int) else _tokens(key, vocabulary), bias)
        if max(count, len(biases)) > _MAX_TOKENS:
            raise RequestError(f"logit_bias has over {_MAX_TOKENS} tokens.", param="logit_bias")
    return biases


def _id_or_text(key: str) -> int | str:
    """JSON's keys are always strings. To mean the text of a number, use the list."""
    return int(key) if re.fullmatch(r"-?[0-9]{1,100}", key) else key


def _tokens(text: str, vocabulary: Vocabulary) -> list[int]:
    if not 0 < len(text) <= _MAX_TOKENS:
        message = f"A text in logit_bias must have 1 to {_MAX_TOKENS} characters."
        raise RequestError(message, param="logit_bias")
    token = vocabulary.token_id(text)
    is_special = token is not None and token < vocabulary.size and not vocabulary.token_bytes(token)
    return [token] if token is not None and is_special else vocabulary.encode(text)
