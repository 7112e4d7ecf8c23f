"""A prompt in which `{column}` stands for a row's cell."""

import re
import unicodedata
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


def _tidied(cell: str) -> str:
    """So that the answer does not depend on the program that saved the file."""
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", cell).strip())
