import csv
import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.server.helpers import HELLO, wait_until

WORD = {
    "type": "object",
    "properties": {"word": {"type": "string", "x-quote": True}},
    "required": ["word"],
}
"""For a text of one word, there is only one answer. So an answer shows which row it is for."""
REQUESTS = {"source": "in.jsonl", "schema": None, "prompt": None}


def write_words(count, name="in.csv"):
    Path(name).write_text("id,text\n" + "".join(f"{n:03},w{n}\n" for n in range(count)))


def write_requests(*changes):
    """An OpenAI batch file, with a line for each."""
    chat = {"url": "/v1/chat/completions", "body": {"messages": HELLO, "choice": ["yes"]}}
    lines = ({"custom_id": str(n), **chat, **change} for n, change in enumerate(changes))
    Path("in.jsonl").write_text("\n".join(map(json.dumps, lines)))


@contextmanager
def stalled_job(engine, url):
    """A process that has about 30 rows of in.csv answered, and waits for two more."""

    def stall(step):
        engine.stalls = len(engine.jobs) > 30
        return step

    engine.tamper = stall
    flags = ["--schema=word.json", "--prompt={text}", "--url", url, "--concurrency=2"]
    command = [sys.executable, "-m", "logitgate", "batch", "in.csv", "out.csv", *flags]
    # A shell's background job ignores SIGINT. A child would inherit that, but not a handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            wait_until(lambda: engine.stalls and engine.running == 2)
            yield process
        finally:
            process.kill()


def labelled_words(count):
    rows = [[f"{n:03}", f"w{n}", f"w{n}", "", ""] for n in range(count)]
    return [["id", "text", "word", "review", "error"], *rows]


def read_rows(name="out.csv", encoding="utf-8", **dialect):
    with Path(name).open(newline="", encoding=encoding) as file:
        return list(csv.reader(file, **dialect))
