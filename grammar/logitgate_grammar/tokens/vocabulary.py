"""A model's tokens, as bytes and as a trie."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from llguidance import LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ..terms.chars import SPECIAL, CharSet, utf8_continuations
from ..terms.state import encode
from .copies import for_continuations, for_decoding
from .speller import Speller

_Nodes = NDArray[np.intp]
OTHER_LETTER = b"\x80"
_NO_LETTERS = b"\xff"
_BY_LEAD_BYTE = bytes(range(0x80)) + OTHER_LETTER * 0x80
CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Trie:
    """The prefixes of all tokens, by length and then in order, so that siblings are adjacent."""

    def __init__(self, pieces: list[bytes]) -> None:
        order = np.array(sorted(range(len(pieces)), key=pieces.__getitem__))
        lengths = np.fromiter(map(len, pieces), np.intp)
        starts, text = lengths.cumsum() - lengths, np.frombuffer(b"".join(pieces), np.uint8)
        self.node_of_token = np.zeros(len(pieces), np.intp)
        labels, parents, count = [np.zeros(1, np.intp)], [], 1
        for depth in range(lengths.max()):
            order = order[lengths[order] > depth]
            edges = self.node_of_token[order] * 256 + text[starts[order] + depth]
            is_new = np.diff(edges, prepend=-1) != 0
            self.node_of_token[order] = count + is_new.cumsum() - 1
            labels.append(edges[is_new] & 255)
            parents.append(edges[is_new] >> 8)
            count += len(parents[-1])
        self.byte = np.concatenate(labels)
        self.fanout = np.bincount(np.concatenate(parents), minlength=count)
        self.first_child = np.cumsum(self.fanout) - self.fanout + 1
        self._edges = np.concatenate(parents) * 256 + self.byte[1:]

    def children(self, nodes: _Nodes) -> _Nodes:
        """Those of each node in turn. There must be a node."""
        fanout = self.fanout[nodes]
        ends = fanout.cumsum()
        firsts: _Nodes = (self.first_child[nodes] - ends + fanout).repeat(fanout)
        return firsts + np.arange(int(ends[-1]))

    def child(self, nodes: _Nodes, byte: NDArray[np.uint8] | int) -> _Nodes:
        """Each node's child by that byte, or the root, which is 0, if it has none."""
        edges = nodes * 256 + byte
        places = self._edges.searchsorted(edges)
        return np.where(self._edges.take(places, mode="clip") == edges, places + 1, 0)


class Vocabulary:
    """Costs a few seconds to make. Immutable, and safe to share between threads."""

    def __init__(
        self, tokenizer: Tokenizer, eos_tokens: Sequence[int], size: int | None = None
    ) -> None:
        """`size` is the number of the model's logits, which can exceed that of the tokens."""
        if not eos_tokens:
            raise ValueError("A vocabulary needs at least one end-of-sequence token.")
        self.eos_tokens = tuple(dict.fromkeys(eos_tokens))
        self.eos_token = self.eos_tokens[0]
        self.size = size or max(tokenizer.get_vocab().values()) + 1
        self._tokenizer = for_continuations(tokenizer)
        added = tokenizer.get_added_tokens_decoder()
        specials = {token for token, about in added.items() if about.special} | {*eos_tokens}
        self._bytes = _token_bytes(tokenizer, specials, self.size)
        usable = sorted(token for token in specials - {*eos_tokens} if token < self.size)
        self._stand_ins = dict(zip(usable, map(chr, range(*SPECIAL.cuts)), strict=False))
        self.pieces = list(self._bytes)
        """What a recogniser reads for each token: its bytes, or a special token's stand-in."""
        for token, char in self._stand_ins.items():
            self.pieces[token] = encode(char)
        self.trie = Trie(self.pieces)
        self.alphabet = _spellable(self._bytes)

    # The rest is made at first use, since a process that only reads answers needs none of it.
    @cached_property
    def speller(self) -> Speller:
        return Speller({piece: token for token, piece in enumerate(self.pieces) if piece})

    @cached_property
    def for_llguidance(self) -> LLTokenizer:
        return LLTokenizer(TokenizerWrapper(_Adapter(self)), slices=LLTokenizer.json_slices())

    @cached_property
    def first_bytes(self) -> NDArray[np.intp]:
        """Of each token's piece, or 256 if it has none."""
        return np.array([piece[0] if piece else 256 for piece in self.pieces])

    @cached_property
    def letters(self) -> list[bytes]:
        """Each token with one byte for a character. Beyond ASCII, all are `OTHER_LETTER`."""
        return [piece if piece.isascii() and piece else _letters(piece) for piece in self.pieces]

    @classmethod
    def from_pretrained(
        cls,
        name: str,
        *,
        size: int | None = None,
        eos_tokens: Sequence[int] | None = None,
        revision: str | None = None,
    ) -> "Vocabulary":
        """Loads a model's vocabulary from a folder or from the Hugging Face hub."""
        if (path := _find_file(name, "tokenizer.json", revision)) is None:
            raise ValueError(f"{name} has no tokenizer.json. Save it with a fast tokenizer.")
        tokenizer = Tokenizer.from_file(str(path))
        config = _read_config(name, "config.json", revision)
        config = {**config.get("text_config", {}), **config}
        eos_tokens = eos_tokens or _configured_eos(name, revision, tokenizer, config)
        return cls(tokenizer, eos_tokens, size or config.get("vocab_size"))

    def encode(self, text: str) -> list[int]:
        """The tokens that a model would write `text` in. It never yields a special token."""
        tokens: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        data = text.encode()
        if all(token < self.size for token in tokens) and self._join(tokens) == data:
            return tokens
        return list(self.speller.spell(data) or tokens)  # a normaliser changed the text

    def spell(self, data: bytes) -> list[int]:
        """The same for `pieces`, with special tokens and half characters. It may find none."""
        try:
            tokens = self.encode(data.decode())
        except UnicodeDecodeError:
            return list(self.speller.spell(data) or ())
        return tokens if all(t < self.size for t in tokens) and self._join(tokens) == data else []

    def decode(self, tokens: Iterable[int]) -> str:
        return self._join(tokens).decode(errors="replace")

    def token_bytes(self, token: int) -> bytes:
        """Empty for a special token."""
        return self._bytes[token]

    def token_id(self, name: str) -> int | None:
        token: int | None = self._tokenizer.token_to_id(name)
        return token

    def stand_in(self, token: int) -> str | None:
        """The text by which a term refers to `token`, if it can."""
        try:
            return self._stand_ins.get(token) or self._bytes[token].decode() or None
        except (IndexError, UnicodeDecodeError):
            return None

    def with_markers(self, text: str, markers: Iterable[str]) -> str:
        """With a stand-in for each of `markers` that is the name of a special token."""
        for name in markers:
            if (token := self._tokenizer.token_to_id(name)) in self._stand_ins:
                text = text.replace(name, self._stand_ins[token])
        return text

    def special_tokens(self, stand_ins: CharSet) -> list[int]:
        return [token for token, char in self._stand_ins.items() if char in stand_ins]

    def _join(self, tokens: Iterable[int]) -> bytes:
        return b"".join(self._bytes[token] for token in tokens)


class _Adapter:
    """What llguidance asks of a tokenizer. With its own, forced text can become a special token."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.eos_token_id = vocabulary.eos_token
        self.bos_token_id = None
        self.tokens = [
            vocabulary.token_bytes(token) or b"\xff<[%d]>" % token
            for token in range(vocabulary.size)
        ]
        self._vocabulary = vocabulary
        self._encode = lru_cache(maxsize=8192)(self._encode_exactly)

    def __call__(self, data: bytes) -> list[int]:
        return self._encode(data) if len(data) < 1024 else self._encode_exactly(data)

    def _encode_exactly(self, data: bytes) -> list[int]:
        tokens = self._vocabulary.encode(data.decode(errors="ignore"))
        exact = b"".join(self.tokens[token] for token in tokens) == data
        return tokens if exact else list(self._vocabulary.speller.spell(data) or ())


def _token_bytes(tokenizer: Tokenizer, specials: set[int], size: int) -> list[bytes]:
    decoder = LLTokenizer(for_decoding(tokenizer).to_str(), eos_token=min(specials), slices=[])
    added = tokenizer.get_added_tokens_decoder()

    def read(token: int) -> bytes:
        if token in specials or tokenizer.id_to_token(token) is None:
            return b""
        if not decoder.is_special_token(token):
            return decoder.decode_bytes([token])
        return added[token].content.encode() if token in added else b""  # such as <think>

    return [read(token) for token in range(size)]


def _letters(piece: bytes) -> bytes:
    is_text = piece and piece.decode(errors="ignore").encode() == piece
    return piece.translate(_BY_LEAD_BYTE, CONTINUATION_BYTES) if is_text else _NO_LETTERS


def _spellable(pieces: list[bytes]) -> CharSet:
    """The characters that have a token, or a token for each byte."""
    texts = (piece.decode(errors="ignore") for piece in pieces if len(piece) <= 4)
    known = set(pieces)
    alphabet = CharSet.of(text for text in texts if len(text) == 1 and text.encode() in known)
    if all(bytes([byte]) in known for byte in range(0x80, 0xC0)):
        leads = known & {bytes([byte]) for byte in range(0xC2, 0xF5)}
        alphabet |= CharSet.from_ranges(r for b in leads for r in utf8_continuations(b).ranges())
    return alphabet


def _find_file(name: str, file: str, revision: str | None) -> Path | None:
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except EntryNotFoundError:
        return None


def _read_config(name: str, file: str, revision: str | None) -> dict[str, Any]:
    path = _find_file(name, file, revision)
    return dict(json.loads(path.read_bytes())) if path else {}


def _configured_eos(
    name: str, revision: str | None, tokenizer: Tokenizer, config: dict[str, Any]
) -> list[int]:
    named = _read_config(name, "tokenizer_config.json", revision).get("eos_token")
    named = named.get("content") if isinstance(named, dict) else named
    found = [tokenizer.token_to_id(named)] if named else []
    for source in (_read_config(name, "generation_config.json", revision), config):
        listed = source.get("eos_token_id")
        found += listed if isinstance(listed, list) else [listed]
    return [token for token in found if token is not None]
