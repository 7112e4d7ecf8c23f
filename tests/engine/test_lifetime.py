import subprocess
import sys

import psutil

from tests.server.helpers import wait_until
from tests.server.workers.test_pool import has_ended

PARENT = """
import multiprocessing, os, time
from logitgate.engine.hardware import end_with_parent

def engine():
    end_with_parent()
    print(os.getpid(), flush=True)
    time.sleep(300)

multiprocessing.get_context("fork").Process(target=engine).start()
"""


def test_the_engine_ends_when_the_front_end_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        engine = psutil.Process(int(parent.stdout.readline()))
        assert not has_ended(engine)
        parent.kill()
        wait_until(lambda: has_ended(engine))
