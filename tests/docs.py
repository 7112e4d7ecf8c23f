"""The code in the manual, ready to run."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def code_of(page, heading, url=None, language="python"):
    """The first block of that language after the heading, aimed at the given server."""
    _, found, section = (ROOT / page).read_text().partition(f"# {heading}\n")
    assert found, heading
    code = re.search(rf"^```{language}\n(.*?)^```", section, re.M | re.S)[1]
    return code.replace("http://127.0.0.1:8000", url) if url else code


def run_code(code):
    """Gives its variables."""
    exec(code, variables := {"__name__": "__main__"})
    return variables
