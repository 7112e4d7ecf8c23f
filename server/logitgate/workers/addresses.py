"""Which worker has which constraint. Every process works that out alike, and so asks none."""

import json
import os
import zlib
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from logitgate.compiling.summary import Trial

_VARIABLE = "_LOGITGATE_WORKERS"


class Tier(IntEnum):
    """Work of one tier never queues behind that of a later one."""

    HOT = 0
    """Constraints that many answers have used, whose steps are mostly lookups."""
    NEW = 1
    COSTLY = 2
    """Constraints that take long to compile, and answers whose steps take long."""


class Addresses(NamedTuple):
    folder: str
    """Only its owner can enter it, since the workers read pickles."""
    cores: int

    def export(self) -> None:
        """For the processes that this one starts. In vLLM's config, it would spoil a cache key."""
        os.environ[_VARIABLE] = json.dumps(self)

    @classmethod
    def inherited(cls) -> "Addresses":
        """Raises KeyError if none were exported, or only on another host."""
        addresses = cls(*json.loads(os.environ[_VARIABLE]))
        if not Path(addresses.folder).is_dir():
            raise KeyError(_VARIABLE)
        return addresses

    def of(self, tier: Tier) -> list[str]:
        least, cores_each = {Tier.HOT: (1, 8), Tier.NEW: (2, 2), Tier.COSTLY: (2, 8)}[tier]
        count = min(max(self.cores // cores_each, least), 8)
        return [f"{self.folder}/{tier.name.lower()}-{number}" for number in range(count)]

    @property
    def sandbox(self) -> str:
        return f"{self.folder}/sandbox"

    def home(self, tier: Tier, trial: Trial) -> str:
        """Answers that quote different texts share no steps, so they are spread."""
        text = "".join([trial.source_text, *(trial.passages or ())])
        addresses = self.of(tier)
        return addresses[zlib.crc32(text.encode(errors="replace")) % len(addresses)]
