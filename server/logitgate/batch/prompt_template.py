"""A prompt in which `{column}` stands for a row's cell."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping

from logitgate.errors import LogitgateError

_NAME = r'[^{}"\n]*[^{}"\s][^{}"\n]*'
"""With no quotation marks, so that an example of JSON stays text."""
_PLACEHOLDER = re.compile(rf"\{{(?P<literal>\{{{_NAME}\}})\}}|\{{(?P<column>{_NAME})\}}")


class PromptTemplate:
    def __init__(self, text: str) -> None:
        self.text = text
        named = (found["column"] for found in _PLACEHOLDER.finditer(text))
        self.columns = list(dict.fromkeys(filter(None, named)))
        if not self.columns:
            raise LogitgateError(
                "--prompt names no column. Write one in single braces, like {text}"
            )

    @property
    def has_words(self) -> bool:
        """Whether it has any of its own, beside the cells'."""
        return any(map(str.isalnum, self.fill(dict.fromkeys(self.columns, ""))))

    def fill(self, cells: Mapping[str, str]) -> str:
        return _PLACEHOLDER.sub(lambda m: m["literal"] or _tidied(cells[m["column"]]), self.text)

    def locate(self, cells: Mapping[str, str], start: int, end: int) -> tuple[int, int, str] | None:
        """The offsets in a cell of a stretch of the filled prompt, and that cell's column."""
        shift = 0
        for found in _PLACEHOLDER.finditer(self.text):
            shown, at = found["literal"] or _tidied(cells[found["column"]]), found.start() + shift
            if found["column"] and at <= start and end <= at + len(shown):
                cell = cells[found["column"]]
                return (
                    _untidied(cell, start - at, False),
                    _untidied(cell, end - at, True),
                    found["column"],
                )
            shift += len(shown) - len(found[0])
        return None


def _untidied(cell: str, offset: int, is_end: bool) -> int:
    """The place in the cell itself, which may have more blanks, CRs and combining marks."""

    def shown_before(place: int) -> int:
        return len(_tidied(cell[:place] + ".")) - 1

    last = bisect_right(range(len(cell) + 1), offset, key=shown_before) - 1
    return len(cell[:last].rstrip()) if is_end else last


def _tidied(cell: str) -> str:
    """So that the answer does not depend on the program that saved the file."""
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", cell).strip())
