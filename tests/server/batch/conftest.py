import json

import pytest

from logitgate.cli import main
from tests.server.batch.helpers import WORD


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "word.json").write_text(json.dumps(WORD))
    return tmp_path


@pytest.fixture
def batch(folder, client, capsys):
    """Runs the command against the scripted server, and gives its status and what it printed."""

    def batch(*flags, source="in.csv", schema="word.json", prompt="{text}", url=client.url):
        asked = [
            *(["--schema", schema] if schema else []),
            *(["--prompt", prompt] if prompt else []),
        ]
        output = f"out.{source.rpartition('.')[2]}"
        status = main(["batch", source, output, *asked, "--url", url, *flags])
        return status, "".join(capsys.readouterr())

    return batch
