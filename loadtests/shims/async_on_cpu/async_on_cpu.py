"""On PYTHONPATH, a vLLM plug-in that leaves async scheduling on, as a GPU's platform does."""


def register():
    from vllm.platforms.cpu import CpuPlatform

    update = CpuPlatform.check_and_update_config

    def update_but_stay_async(config):
        update(config)
        config.scheduler_config.async_scheduling = True

    CpuPlatform.check_and_update_config = staticmethod(update_but_stay_async)
