"""Probes the chat templates of a .jsonl.xz file, whose rows have a `name` and a `template`."""

import json
import lzma
import re
import sys

from transformers import AutoTokenizer

from logitgate.prompts.probing.chat_style import chat_style
from logitgate.prompts.prompter import Prompter
from logitgate.settings import AnswerSettings
from tests.server.scripted import MODEL

FAMILIES = re.compile(
    "qwen|nemotron|glm|deepseek|kimi|gpt-oss|gemma"
    "|granite|mistral|hermes|smollm|^llama3|^meta-llama",
    re.I,
)

if __name__ == "__main__":
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with lzma.open(sys.argv[1]) as rows:
        for row in map(json.loads, rows):
            prompter = Prompter(tokenizer, row["template"])
            style = chat_style(prompter, AnswerSettings(), with_tools=True)
            assert "drops" not in (style.fault or ""), row["name"]
            assert style.round_trips or not FAMILIES.search(row["name"]), row["name"]
