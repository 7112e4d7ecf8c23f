"""Runs the server in a child process, behind a socket file that only this user can open.

In the caller's own process, vLLM would run an unguarded script a second time, change global
settings, and die of the signal that interrupts a notebook's cell.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from logitgate.client.servers import Servers
from logitgate.engine import hardware
from logitgate.errors import StartupError

_CONCURRENCY = {"cpu": 32, "gpu": 256}
_REASON = "logitgate: "
_EXIT_SECONDS = 30


class ChildServer:
    def __init__(self, settings: Mapping[str, Any], flags: Sequence[str] = ()) -> None:
        """Blocks until it serves. `flags` are those of `logitgate serve`. Raises StartupError."""
        self._concurrency = _CONCURRENCY[hardware.device()]
        self._folder = tempfile.mkdtemp(prefix="logitgate-")
        self._path = f"{self._folder}/socket"
        self._last_line = ""
        orders = json.dumps([self._path, settings, flags], default=str)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "logitgate.cli.attached"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self._relay = threading.Thread(target=self._relay_log, name="logitgate-log", daemon=True)
        try:
            self._relay.start()
            print(orders, file=self._process.stdin, flush=True)
            self._wait_until_it_listens()
        except BaseException:
            self.close()
            raise

    def connect(self, concurrency: int | None = None) -> Servers:
        width = concurrency or self._concurrency
        return Servers(["http://logitgate"], width, socket_path=self._path, patience=0)

    def close(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # the group is its own, with its engine
        self._process.wait()
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _wait_until_it_listens(self) -> None:
        while self._process.poll() is None:
            with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
                return probe.connect(self._path)
            time.sleep(0.1)
        self._relay.join(5)
        reason = self._last_line.removeprefix(_REASON)
        raise StartupError(reason or f"the model's process ended with {self._process.returncode}")

    def _relay_log(self) -> None:
        """A notebook shows only what goes through `sys.stderr`."""
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if not self._last_line.startswith(_REASON):
                    self._last_line = line.strip() or self._last_line
                if not line.startswith(_REASON):
                    with suppress(OSError, ValueError):  # a full pipe would stop the child
                        print(line, end="", file=sys.stderr)
