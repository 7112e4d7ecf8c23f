"""Requests that schemathesis makes from the OpenAPI description, valid and not."""

import subprocess
import sys


def test_no_generated_request_is_a_server_error(client, engine, tmp_path):
    url = str(client.http.base_url.join("/openapi.json"))
    flags = ["--checks=not_a_server_error", "--phases=fuzzing", "--max-examples=25", "--seed=1"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", url, *flags]
    result = subprocess.run(
        [*command, "--suppress-health-check=all"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert engine.jobs
