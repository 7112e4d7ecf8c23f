from contextlib import closing

import pytest

from loadtests.servers import running
from logitgate.engine import hardware
from tests.server.helpers import Client
from tests.server.scripted import MODEL

FLAGS = [
    f"--model={MODEL}",
    "--dtype=float32",  # in bfloat16, rounding can decide a near tie differently after a jump
    "--max-model-len=512",
    "--block-size=32",
    "--num-gpu-blocks-override=24",  # so few that a batch forces preemptions
    "--max-num-batched-tokens=96",  # so few that prompts and jumps are split over steps
    "--max-num-seqs=16",
    "--gpu-memory-utilization=0.2",  # other tests' servers may be on the same GPU
]
ENV = {
    "TRITON_F32_DEFAULT": "ieee",  # a GPU's TF32 would round too much to compare answers
}
if hardware.device() == "cpu":
    ENV["CXX"] = "no-such-compiler"  # a fresh machine has none


@pytest.fixture(scope="session")
def collector():
    from tests.engine.collector import collecting  # a host that runs only set-ups needs no gRPC

    with collecting() as collector:
        yield collector


@pytest.fixture(scope="session")
def server(collector):
    """One `logitgate serve` on real vLLM, shared by all tests."""
    env = ENV | {"OTEL_BSP_SCHEDULE_DELAY": "500", "no_grpc_proxy": "127.0.0.1"}
    with running([*FLAGS, f"--otlp-traces-endpoint={collector.url}"], env=env) as server:
        yield server
        server.process.terminate()
        assert server.process.wait(120) == 0


@pytest.fixture
def client(server):
    with closing(Client(server.url)) as client:
        yield client
        assert client.http.get("/health").status_code == 200
