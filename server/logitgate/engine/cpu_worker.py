"""vLLM's CPU worker, less a crash.

When a seeded request is only partly prefilled, the V1 runner samples for it anyway and then
rewinds its generator. Only CUDA generators can rewind, so on a CPU that kills the engine.
"""

from typing import Any

import numpy as np
from vllm.v1.worker.cpu_worker import CPUWorker


class SeedSafeWorker(CPUWorker):  # type: ignore[misc]
    def sample_tokens(self, grammar_output: Any) -> Any:
        if self.use_v2_model_runner:
            return super().sample_tokens(grammar_output)
        batch = self.model_runner.input_batch
        discarded = np.flatnonzero(self.model_runner.discard_request_mask.np[: batch.num_reqs])
        # A generator that is out of sight is not drawn from, and needs no rewinding.
        hidden = {i: batch.generators.pop(i) for i in discarded.tolist() if i in batch.generators}
        try:
            return super().sample_tokens(grammar_output)
        finally:
            batch.generators.update(hidden)
