"""Reads a model's turn as a request would: under its constraint, and through its parser."""

import json
from collections import defaultdict
from functools import cache

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from logitgate.answers.splitting import Splitter
from logitgate.composing.composition import Composition
from logitgate.generation import Call, Channel, Generation
from logitgate.prompts.turns import Turn
from logitgate_grammar import Vocabulary, compile_constraint


def reads_back(text: str, composition: Composition, turn: Turn) -> bool:
    """Whether `text` is a whole answer, and says what `turn` does but for blanks around texts."""
    if (channels := _read(text, composition)) is None:
        return False
    calls = [(c.name, json.loads(said)) for c, said in channels.items() if isinstance(c, Call)]
    return (
        calls == [(call.name, call.parsed) for call in turn.calls]
        and channels["content"].strip() == turn.content
        and channels["reasoning"].strip() == (turn.reasoning or "")
    )


def _read(text: str, composition: Composition) -> dict[Channel | None, str] | None:
    generation, vocabulary = composition.apply(Generation(())), _single_bytes()
    assert generation.source is not None and generation.parts is not None
    constraint = compile_constraint(generation.source, vocabulary)
    if not constraint.accepts(text):
        return None
    splitter = Splitter(generation.parts, vocabulary)
    splitter.expect(constraint.spans(text.encode()))
    channels: dict[Channel | None, str] = defaultdict(str)
    for channel, piece, *_ in [*splitter.read(text.encode()), *splitter.finish(is_cut_off=False)]:
        channels[channel] += piece
    return channels


@cache
def _single_bytes() -> Vocabulary:
    """The verdict does not depend on how tokens divide, and a model's own take seconds to index."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: id_ for id_, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<the end>"])
    return Vocabulary(tokenizer, eos_tokens=[len(letters)])
