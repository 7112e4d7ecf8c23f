"""Messages and text to prompt tokens."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Self

from jinja2 import TemplateError
from tokenizers import Tokenizer

from logitgate.errors import RequestError

Message = Mapping[str, str]


def schema_instruction(schema: Any, description: str | None) -> str:
    """What the model is told about a schema. Every token of it costs prefill and attention."""
    if schema == {"type": "object"}:
        line = "Answer with a JSON object."
    else:
        compact = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        line = f"Answer in JSON with this schema: {compact}"
    return f"{description}\n{line}" if description else line


class Prompter:
    """Safe to use from several threads."""

    def __init__(self, tokenizer: Any, chat_template: str | None = None) -> None:
        self._templates = tokenizer
        self._chat_template = chat_template
        self._tokenizer = _copy(tokenizer.backend_tokenizer, special_as_text=False)
        self._text_tokenizer = _copy(tokenizer.backend_tokenizer, special_as_text=True)
        added = self._tokenizer.get_added_tokens_decoder()
        self._special = {token.content: id_ for id_, token in added.items() if token.special}
        longest_first = sorted(self._special, key=len, reverse=True)
        any_special = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._special_token = re.compile(f"({any_special})")
        self._special_start = re.compile(f"(?={any_special}).", re.DOTALL)
        self._mark = secrets.token_hex(16)

    @classmethod
    def from_pretrained(
        cls, name: str, *, revision: str | None = None, chat_template: str | None = None
    ) -> Self:
        from transformers import AutoTokenizer  # takes seconds, which `check` and `sample` skip

        return cls(AutoTokenizer.from_pretrained(name, revision=revision), chat_template)

    @property
    def can_chat(self) -> bool:
        return bool(self._chat_template or self._templates.chat_template)

    def text(self, prompt: str) -> tuple[int, ...]:
        """A raw prompt. Its author is the template, so special tokens in it are real."""
        return _encode(self._tokenizer, prompt, add_special_tokens=True)

    def chat(self, messages: Sequence[Message], instruction: str | None = None) -> tuple[int, ...]:
        """The instruction goes at the top, where the prefix cache can keep it."""
        if not self.can_chat:
            reason = "This model has no chat template. Use /v1/completions or --chat-template."
            raise RequestError(reason, param="messages")
        try:
            return self._encode_chat(self._render_instructed(messages, instruction))
        except TemplateError as error:
            reason = f"The model's chat template refused the messages: {error}"
            raise RequestError(reason, param="messages") from error

    def _render_instructed(self, messages: Sequence[Message], instruction: str | None) -> str:
        if instruction is None:
            return self._render(messages)
        first, *rest = messages
        if first["role"] == "system":
            return self._render([_joined(first, first["content"], instruction), *rest])
        try:
            return self._render([{"role": "system", "content": instruction}, *messages])
        except TemplateError:  # some templates know no system role
            return self._render([_joined(first, instruction, first["content"]), *rest])

    def _render(self, messages: Sequence[Message]) -> str:
        """A mark breaks up special tokens in messages, to tell them from the template's."""
        marked = [
            {key: self._special_start.sub(rf"\g<0>{self._mark}", text) for key, text in m.items()}
            for m in messages
        ]
        text: str = self._templates.apply_chat_template(
            marked, chat_template=self._chat_template, tokenize=False, add_generation_prompt=True
        )
        return text

    def _encode_chat(self, rendered: str) -> tuple[int, ...]:
        if self._mark not in rendered:
            return _encode(self._tokenizer, rendered)
        tokens: list[int] = []
        for part in self._special_token.split(rendered):
            if part in self._special:
                tokens.append(self._special[part])
            else:
                tokens += _encode(self._text_tokenizer, part.replace(self._mark, ""))
        return tuple(tokens)


def _joined(message: Message, *paragraphs: str) -> Message:
    return {**message, "content": "\n\n".join(paragraphs)}


def _copy(tokenizer: Tokenizer, *, special_as_text: bool) -> Tokenizer:
    copy: Tokenizer = Tokenizer.from_str(tokenizer.to_str())
    copy.no_truncation()
    copy.no_padding()
    copy.encode_special_tokens = special_as_text
    return copy


def _encode(tokenizer: Tokenizer, text: str, add_special_tokens: bool = False) -> tuple[int, ...]:
    # Unlike `encode`, the batch call lets go of the GIL.
    return tuple(tokenizer.encode_batch_fast([text], add_special_tokens=add_special_tokens)[0].ids)
