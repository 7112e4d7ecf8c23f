"""Runs a script with the `--url` of a server on real vLLM, which lives for as long."""

import subprocess
import sys

from loadtests.servers import running
from tests.engine.conftest import ENV, FLAGS

if __name__ == "__main__":
    with running(FLAGS, env=ENV) as server:
        sys.exit(subprocess.call([sys.executable, *sys.argv[1:], "--url", server.url]))
