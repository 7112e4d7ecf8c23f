"""Workers that run in the test's own thread, over real sockets, so that it says what is late."""

import socket

from logitgate.engine.dispatch import Dispatcher
from logitgate.settings import Limits
from logitgate.workers.channel import Addresses, ready
from logitgate.workers.worker import Worker

CACHE_BYTES = 256 << 20


class InlineDispatcher(Dispatcher):
    def __init__(self, vocabulary):
        self.workers, self._sockets = {}, {}
        self.is_stalled = lambda address: False
        super().__init__(Addresses("inline", cores=2), vocabulary)

    def kill(self, address):
        self._sockets[address].close()
        del self.workers[address]

    def address_of(self, name):
        return self._link_of[name].address

    def _connect(self, address):
        ours, self._sockets[address] = socket.socketpair()
        worker = self.workers[address] = Worker(self._vocabulary, Limits(), CACHE_BYTES, True)
        worker.admit(self._sockets[address])
        return ours

    def _ready(self, links, seconds):
        for link in links:
            if (worker := self.workers.get(link.address)) and not self.is_stalled(link.address):
                worker.take_turn()
                while worker._jobs:
                    worker.take_turn()
        return ready(links, 0)

    def __del__(self):
        for each in [*self._sockets.values(), *(link.socket for link in self._links.values())]:
            each.close()
