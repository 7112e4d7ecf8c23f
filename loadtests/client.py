"""Sends chats to a server, and judges the answers without any of the product's code."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import httpx
from jsonschema import Draft202012Validator


def chat_body(prompt: str, schema: Any, **fields: Any) -> dict[str, Any]:
    return {
        "messages": [{"role": "user", "content": prompt}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        **fields,
    }


async def ask_all(
    url: str, bodies: Sequence[dict[str, Any]], users: int, route: str = "chat/completions"
) -> list[httpx.Response]:
    seats = asyncio.Semaphore(users)
    async with httpx.AsyncClient(base_url=url, timeout=900, trust_env=False) as client:
        model = (await client.get("/v1/models")).json()["data"][0]["id"]

        async def ask(body: dict[str, Any]) -> httpx.Response:
            async with seats:
                return await client.post(f"/v1/{route}", json={"model": model, **body})

        return await asyncio.gather(*map(ask, bodies))


def content(reply: httpx.Response) -> str:
    return reply.json()["choices"][0]["message"]["content"] or ""


def is_valid(schema: Any, reply: httpx.Response) -> bool:
    try:
        instance = json.loads(content(reply.raise_for_status()))
    except (httpx.HTTPError, ValueError):
        return False
    formats = Draft202012Validator.FORMAT_CHECKER
    return Draft202012Validator(schema, format_checker=formats).is_valid(instance)
