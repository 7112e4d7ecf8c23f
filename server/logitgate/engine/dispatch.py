"""The engine's side of the workers: one message to each in a step, and a short wait for replies.

An answer's worker can be lost at any time. Another then replays the answer's samples.
"""

import logging
import pickle
import random
import socket
from collections import Counter
from time import monotonic, perf_counter

import msgspec
from cachetools import LRUCache

from logitgate.engine.sequences import EngineSequence
from logitgate.workers.channel import Addresses, Channel, Tier, ready
from logitgate.workers.messages import (
    Close,
    CompileRequest,
    Drafted,
    Gain,
    Open,
    Order,
    ProcessorSpec,
    Replies,
    Sample,
    Verify,
)
from logitgate_grammar import Vocabulary

logger = logging.getLogger(__name__)

_USES_UNTIL_HOT = 8
_COUNTED_CONSTRAINTS = 16_384
_ANSWERS_PER_HOT_WORKER = 128
"""Beyond these, a constraint's answers go to the worker that has the fewest."""
_PATIENCE = 0.05
_SHARE_FOR_LATER_TIERS = 0.15
"""Of the engine's time, what answers may have to wait for those of a later tier."""
_MOST_LOSSES = 6
"""Of an answer's workers in a row, before it is taken for the cause. After two, it is costly."""
_read_replies = msgspec.msgpack.Decoder(Replies).decode


class _Link(Channel):
    """To one worker."""

    def __init__(self, connection: socket.socket, address: str, tier: Tier) -> None:
        super().__init__(connection)
        self.address, self.tier = address, tier
        self.answers: dict[str, EngineSequence] = {}
        self.orders: list[Order] = []
        self.awaited: set[str] = set()
        self.is_behind = False
        """Whether it owed replies when the last wait ended."""
        self.masks: list[bytes] = []


class Dispatcher:
    def __init__(self, addresses: Addresses, vocabulary: Vocabulary) -> None:
        self._addresses, self._vocabulary = addresses, vocabulary
        self._links = {
            a: _Link(self._connect(a), a, tier) for tier in Tier for a in addresses.of(tier)
        }
        self._link_of: dict[str, _Link] = {}
        self._uses: LRUCache[int, int] = LRUCache(_COUNTED_CONSTRAINTS)
        self._losses: Counter[str] = Counter()
        self._waited_until = perf_counter()
        self.heard_at = 0.0
        """When a worker last replied, by `time.monotonic`."""

    def open(self, name: str, pickled: bytes, prompt: list[int] | None) -> EngineSequence:
        """With its prompt, an answer that jumps gets drafts."""
        spec: ProcessorSpec = pickle.loads(pickled)
        order = Open(name, pickled, prompt if spec.options.jump else None, [], [])
        key = hash(spec.source_text)
        uses = self._uses[key] = self._uses.get(key, 0) + 1
        is_hot = uses > _USES_UNTIL_HOT and spec.passages is None  # quotes are never looked up
        tier = Tier.COSTLY if spec.is_costly else Tier.HOT if is_hot else Tier.NEW
        self._place(answer := EngineSequence(order, spec, self._vocabulary), tier)
        return answer

    def send(self, order: Sample | Verify) -> None:
        if link := self._link_of.get(order.name):
            link.orders.append(order)
            link.awaited.add(order.name)

    def close(self, name: str) -> None:
        self._losses.pop(name, None)
        if link := self._link_of.get(name):
            self._forget(link, name)
            link.orders.append(Close(name))

    def exchange(self, has_free_requests: bool) -> None:
        """Sends the orders, and takes in all replies that come in time.

        Answers wait for their like, since a late reply costs a step. They hardly wait for others.
        """
        now = perf_counter()
        if links := [
            link for link in self._links.values() if link.orders or link.awaited or link.unsent
        ]:
            deadlines = self._send(links, now, has_free_requests)
            while True:
                waits = (at - now for link, at in deadlines.items() if link.awaited)
                for link in self._ready(links, max([0, *waits])):
                    self._listen(link)
                now, links = perf_counter(), [link for link in links if link.socket.fileno() >= 0]
                if not any(link.awaited and at > now for link, at in deadlines.items()):
                    break
            for link in links:
                link.is_behind = bool(link.awaited)
        self._waited_until = now

    def _send(self, links: list[_Link], now: float, has_free_requests: bool) -> dict[_Link, float]:
        """Gives the time until which to wait for each."""
        tiers = [link.tier for link in self._links.values() if link.answers]
        first = Tier.HOT if has_free_requests else min(tiers, default=Tier.HOT)
        brief = min(_SHARE_FOR_LATER_TIERS * (now - self._waited_until), _PATIENCE)
        deadlines = {}
        for link in links:
            if link.orders:
                link.send(msgspec.msgpack.encode(link.orders))
                link.orders = []
                deadlines[link] = now + (
                    _PATIENCE if link.tier == first else 0 if link.is_behind else brief
                )
        return deadlines

    def _ready(self, links: list[_Link], seconds: float) -> list[_Link]:
        return ready(links, seconds)

    def _connect(self, address: str) -> socket.socket:
        (connection := socket.socket(socket.AF_UNIX)).setblocking(False)
        if connection.connect_ex(address):  # so it reads as a worker that has died
            connection.close()
            connection, other_end = socket.socketpair()
            other_end.close()
        return connection

    def _place(self, answer: EngineSequence, tier: Tier) -> None:
        name, spec = answer.order.name, answer.spec
        link = self._links[
            self._addresses.home(tier, CompileRequest(spec.source_text, spec.passages))
        ]
        if tier == Tier.HOT and len(link.answers) >= _ANSWERS_PER_HOT_WORKER:
            others = (self._links[address] for address in self._addresses.of(tier))
            link = min(others, key=lambda other: len(other.answers))
        elif self._losses[name] > 1:  # or one that ends its workers would take the others along
            link = self._links[random.choice(self._addresses.of(tier))]
        self._link_of[name], link.answers[name] = link, answer
        order = answer.order  # as it is now, since later samples are sent on their own
        link.orders.append(Open(name, order.spec, order.prompt, [*order.samples], [*order.history]))
        if answer.is_awaited:
            link.awaited.add(name)

    def _forget(self, link: _Link, name: str) -> EngineSequence:
        del self._link_of[name]
        link.awaited.discard(name)
        return link.answers.pop(name)

    def _listen(self, link: _Link) -> None:
        try:
            messages = link.receive()
        except ConnectionError:
            self._replace(link)
            return
        for message in map(_read_replies, messages):
            link.masks[message.kept_masks :], self.heard_at = message.masks, monotonic()
            for reply in message.replies:
                if (answer := link.answers.get(name := reply.name)) is None:
                    continue
                if isinstance(reply, Gain):
                    self._gained(link, answer, reply)
                elif isinstance(reply, Drafted):
                    answer.receive_draft(reply, link.masks)
                elif reply.fault is None:
                    self._move(self._forget(link, name), Tier.COSTLY)
                else:
                    logger.error("A processor failed: %s", reply.fault)
                    self._forget(link, name).fail()
                if not answer.is_awaited:
                    link.awaited.discard(name)

    def _gained(self, link: _Link, answer: EngineSequence, gain: Gain) -> None:
        answer.receive(gain, link.masks)
        if self._losses:
            self._losses.pop(gain.name, None)
        if gain.outcome:
            self._forget(link, gain.name)

    def _replace(self, link: _Link) -> None:
        """The socket outlives its worker, so the new link only waits for the next."""
        logger.warning("A constraint worker was lost, with %d answers", len(link.answers))
        link.socket.close()
        self._links[link.address] = _Link(self._connect(link.address), link.address, link.tier)
        for name in random.sample(list(link.answers), len(link.answers)):
            self._move(self._forget(link, name), link.tier)

    def _move(self, answer: EngineSequence, tier: Tier) -> None:
        losses = self._losses[answer.order.name] = self._losses[answer.order.name] + 1
        if losses > 1 or tier == Tier.COSTLY:  # its constraint's next answers may be like it
            self._uses.pop(hash(answer.spec.source_text), None)
        if losses > _MOST_LOSSES:
            logger.error("An answer has lost %d workers in a row, and is given up", losses)
            answer.fail()
        else:
            self._place(answer, Tier.COSTLY if losses > 1 else tier)
