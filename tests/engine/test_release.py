"""The real model on the GPU's model runner. `make check-vllm` runs it on any release."""

import json
from contextlib import closing

import pytest

from loadtests.servers import running
from tests.engine.conftest import FLAGS
from tests.engine.setups import ENV, v2_runner
from tests.server.helpers import Client, as_format

pytestmark = [pytest.mark.engine, pytest.mark.slow]

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}


def test_it_extracts_a_name_and_a_number():
    flags = [*FLAGS, "--async-scheduling", "--kv-cache-memory-bytes=64M"]
    with (
        running(flags, env=ENV | v2_runner("async_on_cpu")) as server,
        closing(Client(server.url)) as client,
    ):
        text = [{"role": "user", "content": "Ada Lovelace is 36 years old."}]
        reply = client.chat(text, response_format=as_format(PERSON), temperature=0, max_tokens=40)
    answer = json.loads(reply.choices[0].message.content)
    assert answer == {"name": "Ada Lovelace", "age": 36}
