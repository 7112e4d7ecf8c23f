"""Shorthand for driving a server, scripted or real, through the OpenAI SDK."""

import ssl
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import httpx
from openai import DefaultHttpxClient, OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState
from prometheus_client.parser import text_string_to_metric_families

from tests.server.scripted import MODEL

HELLO = [{"role": "user", "content": "Hello"}]

STORY = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "pages": {"type": "integer"}},
    "required": ["title", "pages"],
    "additionalProperties": False,
}


def as_format(schema: Any, **more: Any) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, **more}}


def as_tool(name: str, parameters: Any = None, **more: Any) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


def one_of(*values: Any, instructions: Any = "Which is it?", **more: Any) -> dict[str, Any]:
    choices = [{"value": value} for value in values]
    return {"type": "choice", "instructions": instructions, "choices": choices, **more}


def chances(answer: Any) -> list[float]:
    return [each.probability for each in answer.probabilities]


def generic_call(name: str, arguments: str) -> str:
    return f"<tool_call>{name}({arguments})</tool_call>"


def hermes_call(name: str, arguments: str) -> str:
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def calls_of(choice: Any) -> list[tuple[str, str]]:
    return [(c.function.name, c.function.arguments) for c in choice.message.tool_calls or ()]


def values_of(chunks: Any) -> list[dict[str, Any]]:
    return [value for chunk in chunks for value in chunk.model_extra.get("values", ())]


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


_PLAIN = {"trust_env": False, "verify": ssl.create_default_context()}
"""Each client would otherwise load the system's certificates again."""


class Client:
    def __init__(self, url: str) -> None:
        self.url = url
        self.http = httpx.Client(base_url=url, timeout=300, **_PLAIN)
        self.sdk = OpenAI(
            base_url=f"{url}/v1",
            api_key="unused",
            max_retries=0,
            http_client=DefaultHttpxClient(**_PLAIN),
            _strict_response_validation=True,
        )

    @cached_property
    def anthropic(self) -> Any:
        import anthropic  # which only some tests need, and `make check-vllm` lacks

        return anthropic.Anthropic(
            base_url=self.url,
            api_key="unused",
            max_retries=0,
            timeout=300,
            http_client=anthropic.DefaultHttpxClient(**_PLAIN),
            _strict_response_validation=True,
        )

    def message(self, messages: Any = HELLO, stream: bool = False, **fields: Any) -> Any:
        """From Anthropic's SDK, which puts a stream together itself."""
        asked = {"model": "claude", "messages": messages, "max_tokens": 200, "extra_body": fields}
        if not stream:
            return self.anthropic.messages.create(**asked)
        with self.anthropic.messages.stream(**asked) as events:
            return events.get_final_message()

    def values(self, messages: Any = HELLO, **fields: Any) -> list[dict[str, Any]]:
        return values_of(self.chunks(messages, stream_options={"include_values": True}, **fields))

    def close(self) -> None:
        self.http.close()
        self.sdk.close()

    def chat(self, messages: Any = HELLO, **fields: Any) -> Any:
        return self.sdk.chat.completions.create(model=MODEL, messages=messages, extra_body=fields)

    def choice(self, messages: Any = HELLO, **fields: Any) -> Any:
        return self.chat(messages, **fields).choices[0]

    def text(self, messages: Any = HELLO, **fields: Any) -> str:
        return self.choice(messages, **fields).message.content

    def chunks(self, messages: Any = HELLO, **fields: Any) -> list[Any]:
        create = self.sdk.chat.completions.create
        return list(create(model=MODEL, messages=messages, stream=True, extra_body=fields))

    def pieces(self, messages: Any = HELLO, **fields: Any) -> list[str]:
        choices = (choice for chunk in self.chunks(messages, **fields) for choice in chunk.choices)
        return [choice.delta.content for choice in choices if choice.delta.content]

    def streamed(self, messages: Any = HELLO, **fields: Any) -> Any:
        """The choice that the SDK puts together from a stream."""
        state = ChatCompletionStreamState()
        for chunk in self.chunks(messages, **fields):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot.choices[0]

    def refusal(self, path: str = "/v1/chat/completions", **body: Any) -> dict[str, Any]:
        reply = self.http.post(path, json={"messages": HELLO, **body} if "chat" in path else body)
        assert reply.status_code == 400, reply.text
        return reply.json()["error"]

    def complete(self, prompt: Any, **fields: Any) -> Any:
        return self.sdk.completions.create(model=MODEL, prompt=prompt, extra_body=fields)

    def decide(self, input_: Any, *questions: Any, **fields: Any) -> Any:
        create = self.sdk.decisions.create
        return create(model=MODEL, input=input_, questions=questions, extra_body=fields)

    def metric(self, name: str) -> float:
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        values = [s.value for family in families for s in family.samples if s.name == name]
        assert values, f"no metric is named {name}"
        return sum(values)
