"""The cores, threads and device of a trial that shares its host with other trials."""

from dataclasses import dataclass, replace

from wanderlust.config.config import Config, replace_run_settings
from wanderlust.envs.factory import describe_env
from wanderlust.envs.sharding import compute_default_worker_count
from wanderlust.utils.host import limit_threads

LOCAL_LOCK_TIMEOUT = 1.0  # seconds
REMOTE_LOCK_TIMEOUT = 120.0  # seconds; a network file system releases the locks of a failed node after a delay


@dataclass(frozen=True)
class ResourceAllocation:
    """Resources for one launch of a trial. They are not written to config.yaml."""

    core_count: int
    thread_count: int
    device: str
    lock_timeout: float  # seconds to wait for the lock of the run directory

    def apply_to_config(self, config: Config) -> Config:
        """Return `config` with this device, and with `env.workers` and `run.threads` filled in if they are unset."""
        env_settings = config.env
        if env_settings.workers is None:
            env_type = describe_env(env_settings.id, **env_settings.get_options()).env_type
            worker_count = compute_default_worker_count(env_type, env_settings.count, self.core_count)
            env_settings = env_settings.model_copy(update={"workers": worker_count})
        # OMP_NUM_THREADS on the executing node may be lower than on the submitting host.
        thread_count = config.run.threads or limit_threads(self.thread_count)
        return replace_run_settings(replace(config, env=env_settings), threads=thread_count, device=self.device)
