"""vLLM's GPU worker, with cheaper jumps, our drafts, and a look at the unmasked logits."""

from vllm.v1.worker.gpu_worker import Worker

from logitgate.engine.vllm import releases
from logitgate.engine.vllm.sampler_hooks import SamplerHooks


class GpuWorker(Worker):  # type: ignore[misc]
    def init_device(self) -> None:
        super().init_device()
        SamplerHooks(self.model_runner, releases.has_v2_runner(self.vllm_config))
