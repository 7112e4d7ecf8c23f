"""The models that answer a job, which must stay the same from its first row to its last."""

from collections.abc import Collection
from typing import Any, NamedTuple

from logitgate.client.servers import Servers
from logitgate.errors import LogitgateError


class Models(NamedTuple):
    base: str
    adapters: list[str]
    """Only those that the job's requests name."""

    def answering(self, asked: Any) -> str:
        """A server takes a name that it lacks for its base model's."""
        return str(asked) if asked in self.adapters else self.base

    def __str__(self) -> str:
        return " with ".join([self.base, *self.adapters])


async def models_in_use(servers: Servers, asked: Collection[str]) -> Models:
    """Raises LogitgateError unless the servers agree."""
    listings = await servers.list_each("/v1/models")
    first, *_ = found = [
        Models(base, sorted(name for name in adapters if name in asked))
        for base, *adapters in listings
    ]
    for url, models in zip(servers.urls, found, strict=True):
        if models != first:
            raise LogitgateError(f"{url} serves {models}, and not {first}")
    return first
