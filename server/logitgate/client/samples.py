"""Has a model invent plausible and varied answers to a constraint, as test data."""

import random
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from logitgate.client import bodies
from logitgate.client.bodies import GivenConstraint
from logitgate.client.results import read_result
from logitgate.client.servers import Servers
from logitgate.core.tasks import each_of
from logitgate.errors import LogitgateError
from logitgate_grammar import JsonSchema

_ROUNDS = 6
_SAMPLING = {"temperature": 0.8, "min_p": 0.1, "on_conflict": "force"}
"""A declined record would end the command, where an overruled one is only asked for again."""
_PLACES = (
    "Argentina", "Australia", "Brazil", "Canada", "Egypt", "France", "Germany", "India", "Ireland",
    "Italy", "Japan", "Kenya", "Mexico", "the Netherlands", "Nigeria", "Norway", "Poland",
    "South Korea", "Spain", "Turkey", "the United Kingdom", "the United States", "Vietnam",
)  # fmt: skip
"""Without one of these, it writes John Smith of New York again and again."""


@dataclass(frozen=True)
class SampleMaker:
    given: GivenConstraint
    fields: Mapping[str, Any]
    """Of each request."""
    request: str | None = None
    """What the user says of the records."""
    passage: str | None = None
    """What quotes are taken from."""

    async def invent(self, servers: Servers, count: int, seed: int | None) -> AsyncIterator[str]:
        """It asks again for those that repeat, or that the constraint or the budget has bent.

        A constraint may have too few good answers, so such ones fill up the rest.
        """
        chance, given, spare = random.Random(seed), set[str](), list[str]()
        objection = None
        for _ in range(_ROUNDS):
            asked = [self._body(chance) for _ in range(count - len(given))]
            for reply in await each_of(partial(servers.post, bodies.CHAT), asked, servers.width):
                result = read_result(reply, str)
                if fault := self.given.objection_to(result.text):
                    objection = fault
                elif result.doubts or result.text in given:
                    spare.append(result.text)
                else:
                    given.add(result.text)
                    yield result.text
        if len(given) + len(spare) < count:
            raise LogitgateError(f"the model gave too few records that pass. {objection}")
        for text in sorted(spare, key=given.__contains__)[: count - len(given)]:
            yield text

    def _body(self, chance: random.Random) -> dict[str, Any]:
        source = self.given.source
        schema = source.schema if isinstance(source, JsonSchema) else None
        noun = (isinstance(schema, dict) and schema.get("title")) or "example"
        place, request = (
            chance.choice(_PLACES),
            self.request or "Write in English, and keep numbers small.",
        )
        task = f"Invent one ordinary, realistic {noun}, as you might find in {place}. {request}"
        turns = (task, None) if self.passage is None else (self.passage, task)
        own = {"messages": bodies.messages(*turns), "seed": chance.getrandbits(63)}
        return {**_SAMPLING, **self.given.fields, **self.fields, **own}
