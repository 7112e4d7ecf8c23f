"""The server that `logitgate.load` starts. Its orders come on stdin, and it ends when that does."""

import argparse
import json
import os
import shutil
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import Any

from logitgate.cli import serve
from logitgate.errors import LogitgateError, StartupError
from logitgate.settings import Settings, as_flags

# The socket's folder keeps others out, and the one caller waits for its answers before it closes.
_PRIVATE = {"api_keys": (), "api_key_file": None, "access_log": False, "drain_seconds": 0}


def main() -> None:
    path, values, flags = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_stdin, name="parent-watch", daemon=True).start()
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path)
            serve.run(_arguments(values, flags), listener)
    except (LogitgateError, OSError) as error:
        sys.exit(f"logitgate: {' '.join(str(error).split())}")
    finally:
        shutil.rmtree(Path(path).parent, ignore_errors=True)


def _arguments(values: dict[str, Any], flags: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("logitgate", allow_abbrev=False)
    serve.add_settings(parser)
    values = (values.pop("engine", None) or {}) | values
    ours = {name for name in values if name in Settings.model_fields or name == "config"}
    theirs = {name.replace("_", "-"): values[name] for name in values if name not in ours}
    args, engine_flags = parser.parse_known_args([*flags, *as_flags(theirs)])
    vars(args).update({name: values[name] for name in ours}, engine_flags=engine_flags)
    if {"host", "port"} & vars(args).keys():
        raise StartupError("a loaded model has no host or port. For those, use `logitgate serve`")
    vars(args).update(_PRIVATE)
    return args


def _end_with_stdin() -> None:
    os.read(sys.stdin.fileno(), 1)  # Python cannot exit while a thread holds the buffered reader
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
