"""vLLM's GPU worker, with cheaper jumps."""

from vllm.v1.worker.gpu_worker import Worker

from logitgate.engine.vllm.histories import keep_histories


class GpuWorker(Worker):  # type: ignore[misc]
    def init_device(self) -> None:
        super().init_device()
        if self.use_v2_model_runner:
            keep_histories(self.model_runner.req_states)
