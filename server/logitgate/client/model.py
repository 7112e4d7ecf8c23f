"""The Python API: `logitgate.load(model).generate(prompt, Ticket)`."""

import asyncio
import json
import os
import warnings
import weakref
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from enum import EnumType
from functools import partial
from typing import Any, Literal, Self, TypeVar, get_args, get_origin, overload

from pydantic import TypeAdapter
from tqdm import tqdm

from logitgate.client import bodies
from logitgate.client.bodies import constraint_fields
from logitgate.client.child import ChildServer
from logitgate.client.results import Decision, Result, read_decision, read_result, read_value
from logitgate.client.servers import Servers
from logitgate.core.generation import Value
from logitgate.core.tasks import each_of
from logitgate.errors import AnswerWarning, LogitgateError, ReplyError, SomeFailedError
from logitgate_grammar import JsonSchema, Source

T = TypeVar("T")
Messages = Sequence[Mapping[str, Any]]
OnePrompt = str | Messages


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """It runs on a thread of its own, since a notebook's thread already has a loop."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            return thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # after an interrupt, this frees the engine


async def ask_one(servers: Servers, path: str, body: Any, read: Callable[[Any], T]) -> T:
    async with servers:
        return read(await servers.post(path, body))


async def ask_each(
    servers: Servers, path: str, bodies: Sequence[Any], read: Callable[[Any], T], progress: bool
) -> list[T]:
    """One prompt's fault waits for the other prompts, and is then raised as SomeFailedError."""
    failures: dict[int, Exception] = {}

    def read_one(place: int, reply: Any) -> Any:
        try:
            return read(reply)
        except Exception as error:  # the caller's own validators run here
            failures[place] = error

    async def ask(place: int) -> Any:
        try:
            return read_one(place, await servers.post(path, bodies[place]))
        except ReplyError as error:
            if not error.is_about_one_prompt:
                raise
            failures[place] = error
        finally:
            bar.update()

    async with servers:
        with tqdm(total=len(bodies), unit="prompt", disable=not progress) as bar:
            results = await each_of(ask, range(len(bodies)), servers.width)
    if failures:
        raise SomeFailedError(results, dict(sorted(failures.items())))
    return results


def constraint_of(output: Any) -> tuple[dict[str, Any], Callable[[str], Any]]:
    """The request's fields, and what parses the answer."""
    if output is None:
        return {}, str
    if isinstance(output, Source):
        return constraint_fields(output), json.loads if type(output) is JsonSchema else str
    if isinstance(output, dict):
        return {"json_schema": output}, json.loads
    if isinstance(output, str | list | tuple):
        raise TypeError(
            f"{output!r:.80} is no type, schema or source. For a pattern or for options, use "
            "Regex or Choice from logitgate_grammar."
        )
    adapter = TypeAdapter(output)
    return {"json_schema": JsonSchema(output).schema}, adapter.validate_json


def options_of(choices: Any) -> tuple[Iterable[Any] | None, Mapping[Any, Any]]:
    """With the member of an enum or a Literal that each of them stands for."""
    if isinstance(choices, EnumType):
        members: list[Any] = list(choices)
        named = {each.value if isinstance(each.value, str) else each.name: each for each in members}
        return list(named), named
    if get_origin(choices) is Literal:
        named = {str(each): each for each in get_args(choices)}
        return list(named), named
    return choices, {}


def load(model: str | os.PathLike[str] | None = None, **settings: Any) -> "LoadedModel":
    """Loads a model by its name on Hugging Face or its folder. Raises StartupError.

    `settings` are the flags of `logitgate serve`, vLLM's among them: `max_model_len=4096`.
    """
    child = ChildServer(settings if model is None else {"model": os.fspath(model), **settings})
    return LoadedModel(child.connect, child.close)


class LoadedModel:
    """Safe to share between threads. It closes with the program, if not before."""

    def __init__(self, connect: Callable[[], Servers], close: Callable[[], None]) -> None:
        self._connect = connect
        self._close = weakref.finalize(self, close)

    def close(self) -> None:
        """Frees the model's memory."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @overload
    def generate(
        self, prompts: OnePrompt, output: type[T], *, full: Literal[False] = False, **options: Any
    ) -> T: ...
    @overload
    def generate(
        self,
        prompts: Iterable[OnePrompt],
        output: type[T],
        *,
        full: Literal[False] = False,
        **options: Any,
    ) -> list[T]: ...
    @overload
    def generate(
        self, prompts: OnePrompt, output: type[T], *, full: Literal[True], **options: Any
    ) -> Result[T]: ...
    @overload
    def generate(
        self, prompts: Iterable[OnePrompt], output: type[T], *, full: Literal[True], **options: Any
    ) -> list[Result[T]]: ...
    @overload
    def generate(self, prompts: Any, output: Any = None, **options: Any) -> Any: ...
    def generate(
        self,
        prompts: Any,
        output: Any = None,
        *,
        full: bool = False,
        system: str | None = None,
        chat: bool = True,
        progress: bool = True,
        **options: Any,
    ) -> Any:
        """The answer to a text or to a list of messages, or the answers to a list of those.

        output: a type that pydantic knows, a JSON Schema, or a source of `logitgate_grammar`.
        full: give a `Result`. Without it, an overruled or closed answer comes with a warning.
        chat: use the model's chat template. Without it, the answer continues the text.
        options: fields of a request, such as `max_tokens`. `temperature` is 0 unless it is given.
        """
        fields, parse = constraint_of(output)
        path, body = _request(fields, system, chat, {"confidence": full and bool(fields)} | options)
        results: list[Result[Any]] = []

        def read(reply: Any) -> Any:
            results.append(result := read_result(reply, parse))
            return result if full else result.value

        answers = self._ask(prompts, path, body, read, progress)
        for message in () if full else _warnings(results):
            warnings.warn(message, AnswerWarning, stacklevel=2)
        return answers

    def stream(
        self,
        prompt: OnePrompt,
        output: Any,
        *,
        system: str | None = None,
        chat: bool = True,
        **options: Any,
    ) -> Iterator[Value]:
        """Each value of one answer, as soon as it is final. The arguments are as in `generate`.

        The last has the pointer `""`, and the value that `generate` would have given.
        """
        fields, parse = constraint_of(output)
        path, body = _request(fields, system, chat, {"confidence": bool(fields)} | options)
        streaming = {"stream": True, "stream_options": {"include_values": True}}
        return _values(self._servers().stream(path, body(_checked(prompt, 0)) | streaming), parse)

    @overload
    def decide(
        self, inputs: OnePrompt, question: str, choices: Any = None, **options: Any
    ) -> Decision: ...
    @overload
    def decide(
        self, inputs: Iterable[OnePrompt], question: str, choices: Any = None, **options: Any
    ) -> list[Decision]: ...
    def decide(
        self,
        inputs: Any,
        question: str,
        choices: Any = None,
        *,
        levels: Iterable[str] | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Any:
        """Answers `question` about one input, or about each of a list.

        choices: a list, a dict of descriptions, an Enum or a Literal. By default, True and False.
        levels: in place of choices, the steps of a scale from the lowest up.
        options: fields of a decision, such as `prior_correction`.
        """
        values, members = options_of(choices)
        asked = bodies.question(question, values)
        if levels is not None:
            asked |= {"type": "score", "levels": bodies.described("label", levels)}

        def body(prompt: OnePrompt) -> dict[str, Any]:
            return {**options, "input": prompt, "questions": [asked]}

        return self._ask(inputs, bodies.DECISIONS, body, partial(_decision, members), progress)

    def _ask(
        self,
        prompts: Any,
        path: str,
        body: Callable[[OnePrompt], Any],
        read: Callable[[Any], Any],
        progress: bool,
    ) -> Any:
        if isinstance(prompts, Mapping):
            raise TypeError(
                "A prompt is a text or a list of messages, so put the message in a list."
            )
        prompts = prompts if isinstance(prompts, str) else list(prompts)
        if _is_one_prompt(prompts):
            return wait_for(ask_one(self._servers(), path, body(prompts), read))
        each = [body(_checked(prompt, place)) for place, prompt in enumerate(prompts)]
        return wait_for(ask_each(self._servers(), path, each, read, progress))

    def _servers(self) -> Servers:
        if not self._close.alive:
            raise LogitgateError("The model is closed.")
        return self._connect()


def _request(
    fields: dict[str, Any], system: str | None, chat: bool, options: dict[str, Any]
) -> tuple[str, Callable[[OnePrompt], dict[str, Any]]]:
    """Its path, and what makes its body of a prompt."""
    _check_options(options, system, chat)
    if clash := (fields.keys() & options.keys()) - set(bodies.STYLE_FIELDS):
        raise TypeError(f"{clash.pop()} and output both say what the answer is. Give only one.")
    shared = {"temperature": 0} | fields | options
    path = bodies.CHAT if chat else bodies.COMPLETIONS

    def body(prompt: OnePrompt) -> dict[str, Any]:
        text = {"messages": bodies.messages(prompt, system)} if chat else {"prompt": prompt}
        return shared | text

    return f"/composed{path}" if "source" in shared else path, body


def _values(chunks: Iterable[Any], parse: Callable[[str], Any]) -> Iterator[Value]:
    """The root waits for the stream's end, by which the answer has passed its validation."""
    texts, notes, roots = [], list[str](), list[Value]()
    for chunk in chunks:
        choice = chunk["choices"][0]
        texts.append(choice.get("text") or choice.get("delta", {}).get("content", ""))
        notes += chunk["warnings"] or ()
        for value in map(read_value, chunk.get("values", ())):
            if value.pointer:
                yield value
            else:
                roots.append(value)
    whole = {"choices": [choice | {"text": "".join(texts)}], "warnings": notes}
    result = read_result(whole, parse if roots else str)  # one that is cut off has no root
    for message in _warnings([result]):
        warnings.warn(message, AnswerWarning, stacklevel=2)
    yield from (replace(root, value=result.value) for root in roots)


def _is_one_prompt(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, dict) for each in value)
    return isinstance(value, str)


def _checked(prompt: Any, place: int) -> Any:
    if not _is_one_prompt(prompt):
        raise TypeError(f"Prompt {place} is {prompt!r:.80}, and not a text or a list of messages.")
    return prompt


def _check_options(options: Mapping[str, Any], system: str | None, chat: bool) -> None:
    for name in bodies.UNREAD_FIELDS:
        if options.get(name) and (name, options[name]) != ("n", 1):
            raise TypeError(f"generate does not take {name}. Use `logitgate serve` and a client.")
    if system and not chat:
        raise TypeError("system needs a chat, so put it in the prompt or leave chat on.")


def _warnings(results: Sequence[Result[Any]]) -> list[str]:
    messages = list(dict.fromkeys(each for result in results for each in result.warnings))
    if doubtful := [result for result in results if result.doubts]:
        messages.append(
            f"{len(doubtful)} of {len(results)} answers may not be what the model meant "
            f"({doubtful[0].doubts[0]}). With full=True, each result says so."
        )
    return messages


def _decision(members: Mapping[Any, Any], reply: Any) -> Decision:
    decision = read_decision(reply)
    chances = {members.get(each, each): chance for each, chance in decision.probabilities.items()}
    choice = members.get(decision.choice, decision.choice)
    return replace(decision, choice=choice, probabilities=chances)
