"""Forced text that ends in a run of punctuation, whose split can hang on what follows the run.

Five forced `)` are `))` and `)))` to a tokenizer, but with a sixth they begin with `))))`.
"""

import re
from string import punctuation

from ..state import State
from ..tokens.speller import Tokens
from ..tokens.vocabulary import Vocabulary

_LAST_RUN = re.compile(rb" ?[!-/:-@\[-`{-~]{3,}\Z|[ \t\n]{3,}\Z")
_RUN_BYTES = [char.encode() for char in punctuation + " \t\n"]
_LONGEST_RUN, _MOST_REPEATS = 64, 4


def other_splits(forced: bytes, state: State, vocabulary: Vocabulary) -> list[Tokens]:
    """The tokenizer's splits of `forced` with each of some ways in which its last run can go on."""
    if not _LAST_RUN.search(forced[-_LONGEST_RUN:]):
        return []
    if (after := state.feed(forced)) is None or after.is_final:
        return []
    tails = (
        byte * count
        for byte in filter(after.feed, _RUN_BYTES)
        for count in range(1, _MOST_REPEATS + 1)
    )
    tokenizer = vocabulary.for_llguidance
    return [tuple(tokenizer.tokenize_bytes(forced + tail)) for tail in filter(after.feed, tails)]
