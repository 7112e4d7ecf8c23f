"""The clients that people have, with only their address set and their retries off."""

import json
from typing import Annotated, Literal

import instructor
import pytest
from anthropic import AsyncAnthropic
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI, OpenAI, pydantic_function_tool
from pydantic import BaseModel, Field
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

pytestmark = pytest.mark.engine

MODEL = "gpt-4o"
QUESTION = "What is the weather in Oslo?"


# Sampling is random here, so the types are bounded: no answer can run into the budget.
class Forecast(BaseModel, extra="forbid"):
    sky: Literal["sunny", "rainy"]
    degrees: Annotated[int, Field(ge=-40, le=40)]


class Weather(BaseModel, extra="forbid"):
    """Get the weather."""

    city: Literal["Oslo", "Rome"]


@pytest.fixture
def address(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return {"base_url": f"{server.url}/v1", "api_key": "unused", "max_retries": 0}


def test_the_sdk_runs_a_tool_loop_in_chat(address):
    chat = OpenAI(**address).chat.completions
    messages = [{"role": "user", "content": QUESTION}]
    request = {"model": MODEL, "messages": messages, "tools": [pydantic_function_tool(Weather)]}
    named = {"type": "function", "function": {"name": "Weather"}}
    with chat.stream(**request, tool_choice=named) as stream:
        message = stream.get_final_completion().choices[0].message
    (call,) = message.tool_calls
    assert isinstance(call.function.parsed_arguments, Weather)
    messages += [message, {"role": "tool", "tool_call_id": call.id, "content": "sunny, 20"}]
    reply = chat.parse(**request, tool_choice="none", response_format=Forecast)
    assert isinstance(reply.choices[0].message.parsed, Forecast)


def test_the_sdk_runs_a_tool_loop_in_responses(address):
    responses = OpenAI(**address).responses
    items = [{"role": "user", "content": QUESTION}]
    request = {"model": MODEL, "input": items, "tools": [pydantic_function_tool(Weather)]}
    (call,) = responses.parse(**request, tool_choice={"type": "function", "name": "Weather"}).output
    assert isinstance(call.parsed_arguments, Weather)
    items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "sunny"}]
    with responses.stream(**request, tool_choice="none", text_format=Forecast) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Forecast)


def test_instructor(address):
    forecast = instructor.from_openai(OpenAI(**address)).chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": QUESTION}],
        response_model=Forecast,
        max_retries=0,
    )
    assert isinstance(forecast, Forecast)


def test_langchain_runs_a_tool_loop(address):
    @tool(args_schema=Weather)
    def weather(city):
        return f"sunny in {city}"

    model, messages = ChatOpenAI(model=MODEL, **address), [HumanMessage(QUESTION)]
    called = model.bind_tools([weather], tool_choice="weather").invoke(messages)
    result = weather.invoke(called.tool_calls[0])
    assert result.content in ("sunny in Oslo", "sunny in Rome")
    forecast = model.with_structured_output(Forecast).invoke([*messages, called, result])
    assert isinstance(forecast, Forecast)


@pytest.mark.parametrize("kind", [OpenAIResponsesModel, OpenAIChatModel])
def test_pydantic_ai(address, kind):
    model = kind(MODEL, provider=OpenAIProvider(openai_client=AsyncOpenAI(**address)))
    result = Agent(model, output_type=Forecast, retries=0).run_sync(QUESTION)
    assert isinstance(result.output, Forecast) and result.usage.requests == 1


@pytest.mark.parametrize(
    ("prompt", "right"),
    [("The capital of France is ", "Paris"), ("The Statue of Liberty is in New Yo", "rk")],
)
def test_healing_mends_a_prompt_that_ends_inside_a_token(client, prompt, right):
    def continuation(**fields):
        return client.complete(prompt, max_tokens=3, temperature=0, **fields).choices[0].text

    assert continuation().startswith(right)
    assert not continuation(token_healing=False).startswith(right)


def test_thinking_is_cut_by_its_budget_and_the_answer_is_valid(client):
    reply = client.chat(json_schema=Forecast.model_json_schema(), thinking_token_budget=8, seed=0)
    (choice,) = reply.choices
    assert choice.message.reasoning_content and choice.limited == ["reasoning"]
    assert Forecast(**json.loads(choice.message.content)) and choice.finish_reason == "stop"


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_anthropics_sdk_runs_a_tool_loop_on_the_prefix_cache(client, stream):
    tools = [{"name": "weather", "input_schema": Weather.model_json_schema()}]
    asked = {"tools": tools, "tool_choice": {"type": "tool", "name": "weather"}}
    messages, lengths = [{"role": "user", "content": f"{QUESTION} ({stream})"}], []
    for _ in range(3):
        count = client.anthropic.messages.count_tokens(model=MODEL, messages=messages, **asked)
        message = client.message(messages, stream, max_tokens=60, **asked)
        (call,), usage = message.content, message.usage
        assert Weather(**call.input) and message.stop_reason == "tool_use"
        assert count.input_tokens == usage.input_tokens + usage.cache_read_input_tokens
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "sunny"}
        messages += [message.to_param(), {"role": "user", "content": [result]}]
        lengths.append(count.input_tokens + usage.output_tokens)
    assert usage.cache_read_input_tokens > lengths[1] - 32  # the cache holds whole blocks


def test_anthropics_clients_parse_a_class(client, address):
    messages, anthropic = (
        [{"role": "user", "content": QUESTION}],
        address | {"base_url": client.url},
    )
    parse = client.anthropic.messages.parse
    reply = parse(model=MODEL, max_tokens=60, messages=messages, output_format=Weather)
    assert isinstance(reply.parsed_output, Weather)
    chat = ChatAnthropic(model=MODEL, **anthropic).with_structured_output(Forecast)
    assert isinstance(chat.invoke(QUESTION), Forecast)
    provider = AnthropicProvider(anthropic_client=AsyncAnthropic(**anthropic))
    agent = Agent(AnthropicModel(MODEL, provider=provider), output_type=Forecast, retries=0)
    assert isinstance(agent.run_sync(QUESTION).output, Forecast)
