"""Messages and text to prompt tokens, by a model's tokenizer and chat template."""

import inspect
import json
import re
import secrets
import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, groupby
from os.path import commonprefix
from pathlib import Path
from typing import Any, Self

from cachetools import LRUCache, cached
from tokenizers import AddedToken, Tokenizer

from logitgate.errors import RequestError
from logitgate_grammar.tokens.copies import copy_tokenizer

Message = Mapping[str, Any]
_IN_BARS = re.compile("<?[|｜].+[|｜]>?")  # DeepSeek's bars are the wide ones
_TAG = re.compile(r"<.*\w.*>|\[.*\w.*\]")
_HTML = re.compile(
    "</?(a|b|blockquote|body|br|caption|code|div|em|footer|h[1-6]|html|i|iframe|img|li|ol|p|pre"
    "|s|span|strong|sub|sup|table|tbody|td|tfoot|th|thead|tr|u|ul)>"
)
_CACHED_TOKENS = 1 << 18
"""Of system messages, with their schemas and tools, and of a conversation's earlier turns."""


def _processor_template(name: str, revision: str | None) -> str | None:
    """A vision model's. Its tokenizer has none, or its language model's, which shows no images."""
    from transformers.utils import cached_file

    path = cached_file(
        name,
        "chat_template.json",
        revision=revision,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return json.loads(Path(path).read_bytes()).get("chat_template") if path else None


class Prompter:
    """Safe to use from several threads.

    Control tokens are the special tokens, and tags such as `<think>` that are added tokens. Before
    the template runs, a secret mark breaks up those that a caller wrote, so that they stay text.
    """

    def __init__(self, tokenizer: Any, chat_template: str | None = None) -> None:
        self._templates = tokenizer
        self._chat_template = chat_template
        arguments = inspect.signature(tokenizer.apply_chat_template).parameters
        self._reserved = {*arguments, "messages", "conversations", "self"}
        self._tokenizer = copy_tokenizer(tokenizer.backend_tokenizer, special_as_text=False)
        added = self._tokenizer.get_added_tokens_decoder().values()
        # DeepSeek's tokenizer does not call even its roles special.
        special = {t.content for t in added if t.special or _IN_BARS.fullmatch(t.content)}
        source = str(chat_template or tokenizer.chat_template)
        control = [t for t in added if t.content in special or _is_tag(t.content, source)]
        self._mark, self._seal = secrets.token_hex(16), secrets.token_hex(16)
        self._encoder = _Encoder(self._tokenizer, control, self._mark)
        # Not only whole ones: a template that deletes some of the text could join one together.
        first = _any_of(token.content[0] for token in control)
        kept = _any_of(token.content for token in added if token.content not in special)
        self._callers_starts = re.compile(first)
        self._models_starts = re.compile(f"(?={first})(?={_any_of(special)}|(?!{kept})){first}")

    @classmethod
    def from_pretrained(
        cls,
        name: str,
        *,
        revision: str | None = None,
        chat_template: str | None = None,
        trust_remote_code: bool = False,
    ) -> Self:
        from transformers import AutoTokenizer  # takes seconds, which `check` and `sample` skip

        tokenizer = AutoTokenizer.from_pretrained(
            name,
            revision=revision,
            trust_remote_code=trust_remote_code,
            # Beside a tekken.json it would pick mistral-common, which runs no chat template.
            mistral_format=False,
        )
        if template := _processor_template(name, revision):
            tokenizer.chat_template = template
        return cls(tokenizer, chat_template)

    @property
    def can_chat(self) -> bool:
        return bool(self._chat_template or self._templates.chat_template)

    def template(self, with_tools: bool) -> str:
        """The chat template's source. A model can have a second one for tools."""
        if not self.can_chat:
            reason = "This model has no chat template. Use /v1/completions or --chat-template."
            raise RequestError(reason, param="messages")
        return str(
            self._templates.get_chat_template(self._chat_template, [] if with_tools else None)
        )

    def text(self, prompt: str, add_special_tokens: bool = True) -> tuple[int, ...]:
        """A raw prompt. Its author is the template, so special tokens in it are real."""
        return _encode(self._tokenizer, prompt, add_special_tokens)

    def framed(self, tokens: tuple[int, ...]) -> tuple[int, ...]:
        """With what the tokenizer puts around a text, such as BOS."""
        plain, whole = self.text("a", False), self.text("a")
        start = whole.index(plain[0])
        return whole[:start] + tokens + whole[start + len(plain) :]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=False))

    def render(
        self,
        template: str,
        messages: Sequence[Message],
        tools: Sequence[Mapping[str, Any]] | None = None,
        variables: Mapping[str, Any] | None = None,
        opens_turn: bool = True,
    ) -> str:
        """Text for `encode`."""
        if taken := self._reserved.intersection(variables or ()):
            reason = f"chat_template_kwargs cannot set {min(taken)}."
            raise RequestError(reason, param="chat_template_kwargs")
        try:
            text = self._templates.apply_chat_template(
                list(map(self._marked_message, messages)),
                chat_template=template,
                tokenize=False,
                add_generation_prompt=opens_turn,
                **self._marked({**(variables or {}), "tools": tools}, self._callers_starts),
            )
        except Exception as error:  # a template is a program, and odd input can fail it in any way
            reason = f"The model's chat template refused the messages: {error}"
            raise RequestError(self.plain(reason), param="messages") from error
        return str(text)

    def vouch(self, text: str) -> str:
        """Seals our own text, so that its control tokens are real even within a message."""
        return text and f"{self._seal}{text}{self._seal}"

    def prefill(self, text: str) -> str:
        """The beginning of the model's turn, to follow rendered text."""
        return str(self._marked(text, self._models_starts))

    def plain(self, rendered: str) -> str:
        return rendered.replace(self._mark, "")

    def encode(self, rendered: str, text: str = "") -> tuple[int, ...]:
        """`text` follows, and has no control tokens."""
        return self._encoder.encode(rendered + self._marked(text, self._callers_starts))

    def _marked_message(self, message: Message) -> Message:
        """The model's own turns keep their tags. Templates look for them, to drop old thoughts."""
        is_models = message.get("role") == "assistant"
        starts = self._models_starts if is_models else self._callers_starts
        return {
            key: self._marked(value, self._callers_starts if key == "name" else starts)
            for key, value in message.items()
        }

    def _marked(self, value: Any, starts: re.Pattern[str]) -> Any:
        if isinstance(value, str):
            pieces = value.split(self._seal)  # every second one is vouched for
            pieces[::2] = [starts.sub(rf"\g<0>{self._mark}", piece) for piece in pieces[::2]]
            return "".join(pieces)
        if isinstance(value, Mapping):
            return {self._marked(k, starts): self._marked(v, starts) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self._marked(item, starts) for item in value]
        return value


class _Encoder:
    """Encodes marked text. Its tokenizer knows the control tokens only by secret aliases.

    So it reads their names as text, however they come about, and still treats the blanks around
    a real one as the model's own tokenizer does.
    """

    def __init__(self, tokenizer: Tokenizer, control: Sequence[AddedToken], mark: str) -> None:
        self._mark, self._seam, secret = mark, secrets.token_hex(16), secrets.token_hex(16)
        self._names = re.compile(_any_of(token.content for token in control))
        aliases = [
            AddedToken(f"<{secret}{number}>", lstrip=t.lstrip, rstrip=t.rstrip, normalized=False)
            for number, t in enumerate(control)
        ]
        self._tokenizer = copy_tokenizer(tokenizer, special_as_text=True)
        self._tokenizer.add_special_tokens(list(control))
        self._tokenizer.add_tokens(aliases)
        pairs = [(t.content, alias) for t, alias in zip(control, aliases, strict=True)]
        ids = {t.content: id_ for id_, t in self._tokenizer.get_added_tokens_decoder().items()}
        self._ids = {ids[alias.content]: ids[name] for name, alias in pairs}
        # The tokenizer cuts a text before these anyway, so each segment can be encoded by itself.
        self._aliases = {name: ("" if a.lstrip else self._seam) + a.content for name, a in pairs}
        cache = LRUCache[Any, tuple[int, ...]](_CACHED_TOKENS, lambda tokens: len(tokens) + 32)
        self._cached_segment = cached(cache, lock=threading.Lock())(self._segment)

    def encode(self, marked: str) -> tuple[int, ...]:
        text = self._names.sub(lambda name: self._aliases[name[0]], marked).replace(self._mark, "")
        segments = filter(None, text.split(self._seam))
        return tuple(chain.from_iterable(map(self._cached_segment, segments)))

    def _segment(self, text: str) -> tuple[int, ...]:
        return tuple([self._ids.get(token, token) for token in _encode(self._tokenizer, text)])


def _is_tag(name: str, template: str) -> bool:
    """Other added tokens are ordinary text: words, runs of blanks, and Gemma's HTML."""
    return bool(_TAG.fullmatch(name)) and (not _HTML.fullmatch(name) or name in template)


def _any_of(names: Iterable[str]) -> str:
    """A pattern for the longest of them. It is a trie, since some models have thousands."""
    branches = []
    for first, group in groupby(sorted(set(names)), lambda name: name[:1]):
        rests = [name[1:] for name in group]
        shared = commonprefix(rests)  # noqa: RUF071  # of texts, not of paths
        tail = _any_of(rest[len(shared) :] for rest in rests) if len(rests) > 1 else ""
        branches.append(re.escape(first + shared) + tail)
    return f"(?:{'|'.join(reversed(branches))})" if branches else "(?!)"


def _encode(tokenizer: Tokenizer, text: str, add_special_tokens: bool = False) -> tuple[int, ...]:
    # Unlike `encode`, the batch call lets go of the GIL.
    return tuple(tokenizer.encode_batch_fast([text], add_special_tokens=add_special_tokens)[0].ids)
