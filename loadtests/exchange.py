"""Sends one case of mixed traffic, and says what was wrong with the reply."""

import asyncio
import json
import time
from collections import defaultdict
from dataclasses import dataclass

import httpx

from loadtests.traffic import Case, Message

STUCK_SECONDS = 300


@dataclass(frozen=True)
class Result:
    kind: str
    ended: float
    seconds: float
    fault: str | None
    """One of `invalid`, `5xx`, `stuck`, `status` and `broken`, then a colon and the evidence."""


class _FaultError(Exception):
    pass


async def exchange(client: httpx.AsyncClient, kind: str, case: Case) -> Result:
    started, fault = time.monotonic(), None
    try:
        async with asyncio.timeout(STUCK_SECONDS):
            await _judge(client, case)
    except _FaultError as error:
        fault = str(error)
    except TimeoutError:
        fault = f"stuck: no end within {STUCK_SECONDS} s"
    except httpx.TransportError as error:
        fault = f"broken: {error!r}"
    return Result(kind, time.monotonic(), time.monotonic() - started, fault)


async def _judge(client: httpx.AsyncClient, case: Case) -> None:
    content = case.body if isinstance(case.body, bytes) else json.dumps(case.body).encode()
    headers = {"content-type": "application/json"}
    sending = client.stream("POST", "/v1/chat/completions", content=content, headers=headers)
    async with sending as reply:
        if reply.status_code == httpx.codes.UNPROCESSABLE_ENTITY:
            await reply.aread()
            if _is_declined(reply.json()):
                return
        if reply.status_code != case.status:
            kind = "5xx" if reply.is_server_error else "status"
            raise _FaultError(f"{kind}: {reply.status_code} {(await reply.aread())[:300]!r}")
        if not reply.is_success:
            return
        if reply.headers["content-type"].startswith("text/event-stream"):
            messages = await _read_stream(reply, case.leaves_after)
        else:
            messages = [choice["message"] for choice in json.loads(await reply.aread())["choices"]]
    if messages is not None and not (messages and all(map(case.accepts, messages))):
        raise _FaultError(f"invalid: {messages!r:.300}")


def _is_declined(body: Message) -> bool:
    """The schemas have nothing to do with the prompts, so a prompt's number may not fit."""
    return bool(body["error"]["code"] == "overruled")


async def _read_stream(reply: httpx.Response, leaves_after: int | None) -> list[Message] | None:
    """The messages that the chunks add up to, or None after leaving on purpose."""
    deltas: defaultdict[int, list[Message]] = defaultdict(list)
    async for line in reply.aiter_lines():
        if line == "data: [DONE]":
            return [_joined(each) for each in deltas.values()]
        if line.startswith("data: "):
            if "error" in (chunk := json.loads(line.removeprefix("data: "))):
                if _is_declined(chunk):
                    return None
                raise _FaultError(f"5xx: in a stream, {chunk['error']}")
            for choice in chunk["choices"]:
                deltas[choice["index"]].append(choice["delta"])
            if sum(map(len, deltas.values())) == leaves_after:
                return None
    raise _FaultError("broken: the stream ended without [DONE]")


def _joined(deltas: list[Message]) -> Message:
    calls: defaultdict[int, dict[str, str]] = defaultdict(lambda: {"name": "", "arguments": ""})
    for call in (call for delta in deltas for call in delta.get("tool_calls") or ()):
        for field in ("name", "arguments"):
            calls[call["index"]][field] += call["function"].get(field) or ""
    return {
        "content": "".join(delta.get("content") or "" for delta in deltas),
        "tool_calls": [{"function": call} for call in calls.values()],
    }
