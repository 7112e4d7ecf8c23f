"""Starts engines that several front ends share, as `vllm serve --api-server-count` does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

from vllm.v1.engine.utils import bind_engine_zmq_listeners, launch_core_engines
from vllm.v1.executor import Executor

from logitgate.errors import StartupError

Connection = dict[str, Any]
"""What one front end needs to reach the engines. It can be passed to a spawned process."""


@contextmanager
def shared_engines(
    config: Any, front_ends: int, on_death: Callable[[], object]
) -> Iterator[list[Connection]]:
    """Blocks until the model is loaded. `on_death` is called from another thread."""
    listeners = bind_engine_zmq_listeners(config, front_ends)
    launching = launch_core_engines(config, Executor.get_class(config), True, listeners.addresses)
    try:
        with launching as launch:
            pass
    except RuntimeError as error:
        raise StartupError("vLLM failed to start; its log above says why") from error
    shared = {"tensor_queue": launch.tensor_queue} if launch.tensor_queue else {}
    if launch.coordinator:
        shared["stats_update_address"] = launch.coordinator.get_stats_publish_address()

    def watch() -> None:
        launch.engine_manager.monitor_engine_liveness()
        on_death()

    Thread(target=watch, name="engine-watch", daemon=True).start()
    try:
        pairs = zip(listeners.inputs, listeners.outputs, strict=True)
        yield [_connection(*pair) | shared for pair in pairs]
    finally:
        for manager in filter(None, [launch.engine_manager, launch.coordinator]):
            manager.shutdown()


def _connection(inputs: Any, outputs: Any) -> Connection:
    return {
        "input_address": inputs.address,
        "output_address": outputs.address,
        "input_listener": inputs.socket,
        "output_listener": outputs.socket,
    }
