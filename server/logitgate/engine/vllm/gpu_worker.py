"""vLLM's GPU worker, with cheaper jumps, and a look at the logits before they are masked."""

from vllm.v1.worker.gpu_worker import Worker

from logitgate.engine.vllm import releases
from logitgate.engine.vllm.histories import keep_histories
from logitgate.engine.vllm.sampler_hooks import SamplerHooks


class GpuWorker(Worker):  # type: ignore[misc]
    def init_device(self) -> None:
        super().init_device()
        SamplerHooks(self.model_runner, is_v2 := releases.has_v2_runner(self.vllm_config))
        if is_v2:
            keep_histories(self.model_runner.req_states)
