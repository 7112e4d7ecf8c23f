"""What the model was given. It tells a value that was read from one that was made up."""

import re
from collections.abc import Iterable

from .spellings import NUMERALS, read_number

_DIGIT = re.compile(r"[0-9]")


class Input:
    def __init__(self, texts: Iterable[str] = (), has_images: bool = False) -> None:
        """An image cannot be searched, so any number may stand in it."""
        self._text = "\n".join(texts)
        self.has_images = has_images

    def has(self, data: bytes, then: str = "") -> bool:
        """Whether `data` occurs in it, before something that the pattern `then` matches."""
        text, following, at = data.decode(errors="ignore"), re.compile(then), -1
        while text and (at := self._text.find(text, at + 1)) >= 0:
            if following.match(self._text, at + len(text)):
                return True
        return False

    def holds(self, value: str) -> bool:
        """Whether it is a number, a date or a code that stands in the input."""
        if not _DIGIT.search(value) or self.has_images:
            return bool(_DIGIT.search(value))
        if (number := read_number(value)) is None:
            pattern = rf"(?<![^\W_]){re.escape(value.strip())}(?![^\W_])"
            return re.search(pattern, self._text, re.IGNORECASE) is not None
        for numeral in dict.fromkeys(NUMERALS.findall(self._text)):
            if abs(number) in map(read_number, (numeral, *re.split("[, ]", numeral))):
                return True
        return False
