"""A logits processor for transformers' `generate`."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import GenerationConfig, LogitsProcessor

from ..constraint import Constraint
from ..decoding.interface import Conflict, Respelling
from ..masks import rows
from ..passages import Input
from ..tokens.vocabulary import Vocabulary


class VettedSequence:
    """Call `offer`, pick one of its tokens and pass that to `take`, in turns."""

    def __init__(
        self, constraint: Constraint, max_tokens: int, prompt: Sequence[int] | None
    ) -> None:
        """With the prompt, it respells values. The caller must then heed `rewritten`."""
        self._vocabulary = vocabulary = constraint.vocabulary
        given = Input([vocabulary.decode(t for t in prompt or () if t < vocabulary.size)])
        respelling = None if prompt is None else Respelling(max_tokens, given, resolves=False)
        self.processor = constraint.processor(max_tokens, False, mend=True, respelling=respelling)
        self._max_tokens = max_tokens
        self._length = 0
        self._offered: list[int] = []
        self._owed: list[int] = []
        """Tokens that the processor has taken, and that are offered one by one."""
        self._unmasked: int | None = None
        self._has_parted = False
        self.rewritten: list[int] | None = None
        """What must replace the tokens so far, since the one on offer may be the last."""

    @property
    def text(self) -> str:
        return self._vocabulary.decode(self.processor.answer)

    @property
    def is_complete(self) -> bool:
        """An answer that fills its budget has no room for an end token."""
        return self.processor.finished or self._length == self._max_tokens

    def offer(self, scores: NDArray[np.float32], count: int) -> list[int]:
        """Of the `count` best allowed tokens, those that would get no veto. There is always one."""
        best = int(scores.argmax())
        self._unmasked = best if best < self._vocabulary.size else None
        self._offered, self.rewritten = self._choices(scores, count), None
        is_last = self._length + 1 == self._max_tokens
        if self._has_parted and (is_last or {*self._offered} & {*self._vocabulary.eos_tokens}):
            self._rewrite(is_last)
        return self._offered

    def _choices(self, scores: NDArray[np.float32], count: int) -> list[int]:
        while not (self._owed or self.processor.finished):
            tokens = self._best_allowed(scores, count)
            if self._stands(tokens[0]):
                return [tokens[0], *filter(self._stands, tokens[1:])]
            # For real, which either narrows the mask or lets the model write a value its own way.
            self._owed = self._advance(tokens[0])
        return self._owed[:1] or [self._vocabulary.eos_token]

    def _rewrite(self, is_last: bool) -> None:
        """End tokens pad an answer that is shorter than the history. A longer one takes steps."""
        length, end = self._length, self._vocabulary.eos_token
        if not self._owed and (is_last or len(self.processor.answer) > length):
            self._owed = self._offered = self._advance(self._offered[0])
        answer = self.processor.answer
        self.rewritten = (answer + [end] * length)[:length]
        if is_last or self.processor.finished:
            self._owed, self._has_parted = [*answer[length:], end], False
            self._offered = self._owed[:1]

    def _advance(self, token: int) -> list[int]:
        step = self.processor.step(token, self._unmasked)
        self._has_parted |= bool(step.edits)
        return step.tokens

    def take(self, token: int) -> None:
        if self.processor.finished and not self._owed:  # it is padding
            return
        if token in self._offered and self._owed:
            del self._owed[0]
        elif token not in self._offered or self._advance(token) != [token]:
            raise ValueError(
                f"The token {token} was not among those offered. A later logits processor, a "
                "stopping criterion or an assistant model has overridden the constraint."
            )
        self._length += 1
        self._has_parted &= token not in self._vocabulary.eos_tokens

    def _best_allowed(self, scores: NDArray[np.float32], count: int) -> list[int]:
        allowed = rows.allowed_tokens(rows.as_row(self.processor.mask()))
        costs = -scores[allowed]
        few = np.argpartition(costs, min(count, len(costs)) - 1)[:count]
        tokens: list[int] = allowed[few[np.argsort(costs[few])]].tolist()
        return tokens

    def _stands(self, token: int) -> bool:
        with self.processor.lookahead() as fork:
            return fork.advance(token, self._unmasked) == [token]


class Generated(NamedTuple):
    """One row's answer."""

    text: str
    closed_at: str | int | None
    """Where the budget stepped in: a JSON Pointer, or else an offset in characters."""
    overruled: list[Conflict]


class ConstraintLogitsProcessor(LogitsProcessor):  # type: ignore[misc]
    """Makes every answer of a `generate` call complete and valid within its `max_new_tokens`.

    It serves one call at a time, under greedy search or sampling.
    """

    supports_continuous_batching = False

    def __init__(self, constraints: Constraint | Sequence[Constraint], top_k: int = 50) -> None:
        """Takes one constraint for all prompts, or one for each.

        Sampling picks among the `top_k` likeliest allowed tokens, each of which costs a check.
        """
        self._constraints = [constraints] if isinstance(constraints, Constraint) else constraints
        if top_k < 1 or not self._constraints:
            raise ValueError("It takes a constraint, and a top_k of at least 1.")
        self._top_k = top_k
        self._config: Any = None
        self._rows: list[VettedSequence] = []
        self._length = 0

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        config, has_streamer = _running_call()
        if config is self._config:
            self._read_last_tokens(input_ids)
        else:
            # A streamer would miss a rewrite, and a model with no cache would read it.
            self._begin(config, input_ids.tolist(), respells=config.use_cache and not has_streamer)
        given = scores.detach().float().cpu().numpy()
        vetted = np.stack(
            [self._vet(row, each) for row, each in zip(self._rows, given, strict=True)]
        )
        for tokens, row in zip(input_ids, self._rows, strict=True):
            if row.rewritten:  # in place, so that `generate` returns the answer and not the history
                tokens[-len(row.rewritten) :] = tokens.new_tensor(row.rewritten)
        return torch.from_numpy(vetted).to(scores)

    def answers(self, output: Any) -> list[Generated]:
        """Takes what the last `generate` returned."""
        sequences = getattr(output, "sequences", output)
        if sequences.shape[1] != self._length:
            self._read_last_tokens(sequences)
        if not all(row.is_complete for row in self._rows):
            raise ValueError("Something other than the budget stopped generate before the end.")
        return [
            Generated(row.text, row.processor.outcome.closed_at, row.processor.conflicts)
            for row in self._rows
        ]

    def _begin(self, config: Any, prompts: list[list[int]], respells: bool) -> None:
        rows, prompt_length = len(prompts), len(prompts[0])
        _check(config, self._constraints[0].vocabulary)
        copies = rows if len(self._constraints) == 1 else config.num_return_sequences or 1
        if len(self._constraints) * copies != rows:
            given = len(self._constraints)
            raise ValueError(f"There are {given} constraints for {rows // copies} prompts.")
        budget = config.max_length - prompt_length
        self._rows = [
            VettedSequence(self._constraints[row // copies], budget, prompt if respells else None)
            for row, prompt in enumerate(prompts)
        ]
        self._config, self._length = config, prompt_length

    def _read_last_tokens(self, input_ids: Any) -> None:
        if tuple(input_ids.shape) != (len(self._rows), self._length + 1):
            raise ValueError("These tokens do not follow those that the processor saw last.")
        self._length += 1
        for row, token in zip(self._rows, input_ids[:, -1].tolist(), strict=True):
            row.take(token)

    def _vet(self, row: VettedSequence, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        vetted = np.full_like(scores, -np.inf)
        tokens = row.offer(scores, self._top_k if self._config.do_sample else 1)
        # Validity wins where another processor, such as min_new_tokens, has banned them all.
        finite = np.nan_to_num(scores[tokens], nan=-np.inf, neginf=-np.inf)
        vetted[tokens] = finite if finite.max() > -np.inf else 0
        return vetted


def _running_call() -> tuple[Any, bool]:
    """transformers tells a processor neither the budget nor the kind of search.

    Its loops, and any `custom_generate`, have both in an argument, and any streamer in another.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if isinstance(config := frame.f_locals.get("generation_config"), GenerationConfig):
            return config, frame.f_locals.get("streamer") is not None
    raise ValueError("This processor works only within a model's generate.")


def _check(config: Any, vocabulary: Vocabulary) -> None:
    if (mode := config.get_generation_mode().value) not in ("greedy_search", "sample"):
        raise ValueError(f"A constraint takes greedy search or sampling, and not {mode}.")
    if config.is_assistant:
        raise ValueError("A constraint does not go with an assistant_model.")
    for name in ("stop_strings", "max_time"):
        if getattr(config, name):
            raise ValueError(
                f"A constraint does not go with {name}, which could cut an answer off."
            )
    ends = config.eos_token_id
    for token in set(np.ravel([] if ends is None else ends).tolist()):
        if token not in vocabulary.eos_tokens and vocabulary.token_bytes(token):
            raise ValueError(
                f"eos_token_id has {token}, which is text and could cut an answer off."
            )
