import csv
from pathlib import Path

WORD = {
    "type": "object",
    "properties": {"word": {"type": "string", "x-quote": True}},
    "required": ["word"],
}
"""For a text of one word, there is only one answer. So an answer shows which row it is for."""


def write_words(count, name="in.csv"):
    Path(name).write_text("id,text\n" + "".join(f"{n:03},w{n}\n" for n in range(count)))


def labelled_words(count):
    rows = [[f"{n:03}", f"w{n}", f"w{n}", ""] for n in range(count)]
    return [["id", "text", "word", "error"], *rows]


def read_rows(name="out.csv", encoding="utf-8", **dialect):
    with Path(name).open(newline="", encoding=encoding) as file:
        return list(csv.reader(file, **dialect))
