"""Token healing. A prompt that ends in `http:` must not rule out the token `://`."""

from dataclasses import dataclass

from logitgate_grammar import Vocabulary
from logitgate_grammar.tokens.trie import Trie

_MAX_TOKENS = 4


@dataclass(frozen=True)
class Healing:
    """The end of a prompt, which the model writes again as the beginning of its answer."""

    text: str
    tokens: int


def heal(prompt: tuple[int, ...], written: str, vocabulary: Vocabulary) -> Healing | None:
    """The longest end of `written` that some token continues. `prompt` ends with that text."""
    data, ending, healing = written.encode(), b"", None
    for count in range(1, min(_MAX_TOKENS, len(prompt) - 1) + 1):
        spelled = vocabulary.token_bytes(prompt[-count])
        ending = spelled + ending
        if not spelled or not data.endswith(ending):  # a special token, or the template's text
            break
        starts_a_character = ending[0] & 0xC0 != 0x80
        if starts_a_character and _is_continued(ending, vocabulary.trie):
            text = ending.decode()
            healing = Healing(text, count) if all(c in vocabulary.alphabet for c in text) else None
    return healing


def _is_continued(data: bytes, trie: Trie) -> bool:
    """Whether a longer token begins with `data`."""
    node = 0
    for byte in data:
        first = trie.first_child[node]
        children = trie.byte[first : first + trie.fanout[node]].tolist()
        if byte not in children:
            return False
        node = first + children.index(byte)
    return bool(trie.fanout[node])
