"""The memory of `logitgate batch` on a long file, beside that on a tenth of it.

The server is a stand-in that answers at once, with the row's own text.
"""

import argparse
import csv
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import uvicorn
import xlsxwriter

SCHEMA = {"type": "object", "properties": {"echo": {"type": "string"}}, "required": ["echo"]}


async def echo(scope: Any, receive: Any, send: Any) -> None:
    reply: dict[str, Any] = {"data": [{"id": "echo"}]}
    if scope["method"] == "POST":
        body = b""
        while (message := await receive()).get("more_body"):
            body += message["body"]
        text = json.loads(body + message["body"])["messages"][-1]["content"]
        choice = {"message": {"content": json.dumps({"echo": text})}, "finish_reason": "stop"}
        reply = {"model": "echo", "choices": [choice]}
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": json.dumps(reply).encode()})


@contextmanager
def echoing() -> Iterator[str]:
    server = uvicorn.Server(uvicorn.Config(echo, lifespan="off", log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def write_table(path: Path, count: int) -> None:
    text = "Order {} arrived with a cracked lid, and nobody has answered my two emails about it."
    rows = [["id", "text"], *([f"{n:06}", text.format(n)] for n in range(count))]
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path) as book:  # with a table of texts, as Excel writes it
            sheet = book.add_worksheet()
            for place, row in enumerate(rows):
                sheet.write_row(place, 0, row)
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows(rows)
        else:
            file.writelines(f"{json.dumps({'id': id_, 'text': text})}\n" for id_, text in rows[1:])


def measure(folder: Path, kind: str, count: int, url: str) -> tuple[float, float]:
    """The peak in MiB, and rows a second."""
    write_table(source := folder / f"{count}.{kind}", count)
    (schema := folder / "schema.json").write_text(json.dumps(SCHEMA))
    command = [sys.executable, "-m", "logitgate", "batch", source, folder / f"{count}-out.{kind}"]
    command += ["--schema", schema, "--prompt", "{text}", "--url", url]
    began, peak = time.monotonic(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, job.memory_info().rss)
            time.sleep(0.05)
    if job.returncode:
        sys.exit(f"The job on {source.name} ended with status {job.returncode}.")
    return peak / 2**20, count / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--kinds", nargs="+", default=["csv", "jsonl", "xlsx"])
    args = parser.parse_args()
    with echoing() as url, tempfile.TemporaryDirectory() as folder:
        for kind in args.kinds:
            counts = (args.rows // 10, args.rows)
            (few, _), (many, rate) = (measure(Path(folder), kind, count, url) for count in counts)
            figures = f"{few:.0f} MiB, then {many:.0f} MiB ({many / few:.2f}x)"
            print(f"{kind:6}{figures}, {rate:.0f} rows/s", flush=True)


if __name__ == "__main__":
    main()
