"""The manual's links, and the code in it that needs no server."""

import re
import subprocess
import sys

import pytest

from tests.docs import ROOT, code_of

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
WITHOUT_VLLM = "import sys; sys.modules['vllm'] = None\n"
TIGHT_BUDGETS = """
import torch
torch.manual_seed(0)
least = compile_constraint(source, Vocabulary.from_pretrained(name)).min_tokens
sampling = {"do_sample": True, "temperature": 1.5, "num_return_sequences": 4}
answers = []
for slack, options in [(0, {}), (3, {}), (0, sampling), (1, sampling), (6, sampling)]:
    output = model.generate(
        **inputs, logits_processor=[processor], max_new_tokens=least + slack, **options
    )
    written = output[:, inputs.input_ids.shape[1] :]
    for text in tokenizer.batch_decode(written, skip_special_tokens=True):
        City.model_validate_json(text)
    answers += processor.answers(output)
print(len(answers), sum(answer.closed_at is not None for answer in answers))
"""


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


def test_the_transformers_example_needs_no_vllm_and_stays_valid_under_tight_budgets():
    code = WITHOUT_VLLM + code_of("docs/python.md", "With transformers") + TIGHT_BUDGETS
    *cities, counts = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert len(cities) == 2 and all(line.startswith("name=") for line in cities)
    valid, closed = map(int, counts.split())
    assert valid == 28 and closed > valid / 2
