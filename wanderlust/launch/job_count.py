"""The number of trials that `run.jobs=auto` trains in parallel."""

from collections.abc import Sequence

from wanderlust.config.config import Config
from wanderlust.experiment.setup.preflight import estimate_memory, list_memory_requirements
from wanderlust.utils.devices import ComputeConfig, assign_job_devices
from wanderlust.utils.host import count_usable_cores

_CORES_PER_GPU_JOB = 2  # one launches kernels, and at least one steps environments
_MAX_MEMORY_FRACTION = 0.6  # the estimate omits the default workers and each process's CUDA context


def choose_job_count(configs: Sequence[Config], trial_count: int) -> int:
    """Return the maximum job count, up to `trial_count`, that the cores and the memory allow for all `configs`.

    It depends on the host's capacity, not on its load, so the same command always gets the same thread count.
    """
    job_count = trial_count
    for config in configs:
        if job_count == 1:
            break
        device = ComputeConfig.resolve(config.run.device).device
        if device.type == "cuda":
            gpu_count = len(set(assign_job_devices(config.run.device, trial_count)))
            job_count = min(job_count, max(gpu_count, count_usable_cores() // _CORES_PER_GPU_JOB))
        else:
            cores_per_job = (config.run.threads or 1) if device.type == "cpu" else count_usable_cores()
            job_count = min(job_count, max(1, count_usable_cores() // cores_per_job))
        memory_estimate = estimate_memory(config, device)
        while job_count > 1 and any(
            required_bytes > _MAX_MEMORY_FRACTION * total_bytes
            for _, required_bytes, total_bytes in list_memory_requirements(config, device, memory_estimate, job_count)
        ):
            job_count -= 1
    return job_count
