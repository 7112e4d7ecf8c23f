import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=3000)
settings.register_profile("random", settings.get_profile("thorough"), derandomize=False)
if settings.get_current_profile_name() not in ("thorough", "random"):
    settings.load_profile("quick")

# Threads that spin for each other crawl on a busy machine. Every process of a test inherits this.
os.environ["OMP_WAIT_POLICY"] = "passive"

sys.setrecursionlimit(6000)  # as in a worker; hypothesis objects if a compile raises it


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a fixture run in one process, so that it is set up once."""
    if not config.pluginmanager.has_plugin("xdist"):
        return
    for item in items:
        shares_engine = "server" in item.fixturenames and "server" not in vars(item.module)
        item.add_marker(pytest.mark.xdist_group("engine" if shares_engine else item.path.stem))


@pytest.fixture(scope="module", autouse=True)
def spare_the_collector():
    """Or each full collection would walk torch, vLLM and every tokenizer again."""
    gc.collect()
    gc.freeze()
