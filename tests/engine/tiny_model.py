"""A model small enough for Triton's interpreter, and its answers as computed without vLLM."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from logitgate.engine.scoring import RIVALS
from logitgate_grammar import Input, Respelling, Source, Vocabulary, compile_constraint
from logitgate_grammar.decoding.interface import Conflict, Edit
from tests.engine.architectures import llama
from tests.server.scripted import MODEL

SIZE = 1024
CONTEXT = 128
_TEMPLATE = "{% for message in messages %}{{ message.content }}<|im_end|>{% endfor %}"


class Decoded(NamedTuple):
    text: str
    conflicts: list[Conflict]
    probability: float
    edits: list[Edit]
    """Of the sampled tokens together, before the mask."""


class TinyModel:
    """Its weights are random and large, so one wrong token in its history changes its answer."""

    def __init__(self, folder: Path, build: Callable = llama, rounding: float = 0) -> None:
        """Logits that are within `rounding` of each other count as a tie."""
        tokenizer = _small_tokenizer()
        torch.manual_seed(0)
        self._network = build(
            vocab_size=SIZE,
            hidden_size=128,
            intermediate_size=256,
            num_hidden_layers=2,
            num_attention_heads=2,
            max_position_embeddings=256,
            initializer_range=0.15,
            eos_token_id=tokenizer.eos_token_id,
        ).eval()
        self._network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        self.folder, self.rounding = folder, rounding
        self.vocabulary = Vocabulary.from_pretrained(str(folder))

    def answer(self, prompt: Sequence[int], source: Source, max_tokens: int, **fields) -> str:
        return self.decode(prompt, source, max_tokens, **fields).text

    def decode(
        self,
        prompt: Sequence[int],
        source: Source,
        max_tokens: int,
        jump_forward: bool = True,
        logit_bias: Mapping[int, float] | None = None,
        frequency_penalty: float = 0,
        on_conflict: str = "resolve",
        ties_as_in: str = "",
    ) -> Decoded:
        """Greedy, with no KV cache: every step reads the whole history."""
        constraint, chances = compile_constraint(source, self.vocabulary), []
        given = Input([self.vocabulary.decode(prompt)])
        respelling = Respelling(
            CONTEXT - len(prompt) - 1, given, on_conflict == "resolve", logit_bias or {}
        )
        processor = constraint.processor(max_tokens, jump_forward, mend=True, respelling=respelling)
        tokens = list(processor.start()) if jump_forward else []
        while not processor.finished:
            logits = self._logits([*prompt, *tokens])
            scores = logits.copy()
            for token, bias in (logit_bias or {}).items():
                scores[token] += bias
            for token, count in Counter(tokens).items():
                scores[token] -= frequency_penalty * count
            row = np.zeros(SIZE // 32, np.int32)
            processor.fill_mask(row)
            allowed = np.unpackbits(row.view(np.uint8), bitorder="little")
            sampled = self._best(np.where(allowed, scores, -np.inf), tokens, ties_as_in)
            tokens += (gain := processor.advance(sampled, int(logits.argmax())))
            chances += [self._chance(logits, sampled)] * bool(gain)
        return Decoded(
            self.vocabulary.decode(processor.answer),
            processor.conflicts,
            math.prod(chances),
            processor._progress.edits,
        )

    def _chance(self, logits: np.ndarray, token: int) -> float:
        """Its likely rivals count too if they have the same text, as special tokens do."""
        top_probs, spell = torch.from_numpy(logits).softmax(0), self.vocabulary.token_bytes
        rivals = {token, *top_probs.topk(RIVALS).indices.tolist()}
        return sum(top_probs[each].item() for each in rivals if spell(each) == spell(token))

    def continuation(self, prompt: Sequence[int], length: int, ties_as_in: str = "") -> str:
        """Greedy and free of any constraint."""
        tokens: list[int] = []
        for _ in range(length):
            tokens.append(self._best(self._logits([*prompt, *tokens]), tokens, ties_as_in))
        return self.vocabulary.decode(tokens).rstrip("\ufffd")  # half a character is never sent

    def chances(self, question: str, answers: Sequence[str]) -> list[float]:
        """Each answer's share of the probability that the model gives them all."""
        prompt = [*self.vocabulary.encode(question), self.vocabulary.eos_token]

        @cache
        def after(stem):
            return torch.from_numpy(self._logits([*prompt, *stem])).log_softmax(0)

        spelled = [tuple(self.vocabulary.encode(answer)) for answer in answers]
        logprobs = [sum(after(each[:at])[t] for at, t in enumerate(each)) for each in spelled]
        return torch.stack(logprobs).softmax(0).tolist()

    def _best(self, scores: np.ndarray, tokens: list[int], text: str) -> int:
        """Of tokens that tie, the one that spells most of how `text` goes on."""
        tied = np.flatnonzero(scores > scores.max() - self.rounding).tolist()
        spelled = {token: self.vocabulary.decode([*tokens, token]) for token in tied}
        fitting = [token for token in tied if text.startswith(spelled[token])]
        return max(fitting, key=lambda token: len(spelled[token]), default=int(scores.argmax()))

    @torch.no_grad()
    def _logits(self, tokens: list[int]) -> np.ndarray:
        return self._network(torch.tensor([tokens]), use_cache=False).logits[0, -1].numpy()


def _small_tokenizer() -> PreTrainedTokenizerFast:
    """The test model's commonest tokens. The interpreter's cost grows with their number."""
    spec = json.loads(Path(hf_hub_download(MODEL, "tokenizer.json")).read_bytes())
    bpe = spec["model"]
    bpe["vocab"] = {text: token for text, token in bpe["vocab"].items() if token < SIZE}
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in bpe["merges"])
    bpe["merges"] = [pair for pair in pairs if {*pair, "".join(pair)} <= bpe["vocab"].keys()]
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=_TEMPLATE
    )
