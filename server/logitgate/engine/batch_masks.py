"""A batch's masks as one array. Most rows are as they were a few steps ago, and are left alone."""

from collections.abc import Sequence
from itertools import compress, count, cycle
from operator import is_not

import numpy as np
from numpy.typing import NDArray

from logitgate_grammar.masks.rows import as_row

_TABLES = 3
"""A worker may still be reading the arrays of the two steps in flight."""


class _Table:
    def __init__(self) -> None:
        self.masks: list[bytes] = []
        self.words = np.zeros((0, 0), np.int32)


class BatchMasks:
    def __init__(self) -> None:
        self._tables = cycle([_Table() for _ in range(_TABLES)])

    def gather(self, masks: Sequence[bytes]) -> NDArray[np.int32]:
        table = next(self._tables)
        if len(masks) > len(table.masks):
            table.masks = [b""] * (2 * len(masks))
            table.words = np.empty((len(table.masks), len(masks[0]) // 4), np.int32)
        for row in compress(count(), map(is_not, masks, table.masks)):
            table.masks[row], table.words[row] = masks[row], as_row(masks[row])
        return table.words[: len(masks)]
