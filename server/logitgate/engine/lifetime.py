"""Keeps the engine's process from outliving a front end that was killed outright."""

import multiprocessing
import os
import signal
import threading


def end_with_parent() -> None:
    """An orphan would keep its GPU. Does nothing in a process that Python did not spawn."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def watch() -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
