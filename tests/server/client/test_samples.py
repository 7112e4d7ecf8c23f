import asyncio

from logitgate.client.bodies import GivenConstraint
from logitgate.client.samples import SampleMaker
from logitgate.client.servers import Servers
from logitgate_grammar import JsonSchema


def test_a_server_that_declines_conflicts_still_invents_records(client_with, engine):
    async def invent(url):
        inventor = SampleMaker(GivenConstraint(JsonSchema({"type": "integer", "maximum": 99})), {})
        async with Servers([url], 1) as servers:
            return [text async for text in inventor.invent(servers, 1, seed=1)]

    engine.script, engine.shows_wishes = "125", True
    [record] = asyncio.run(invent(client_with(on_conflict="error").url))
    assert int(record) <= 99
