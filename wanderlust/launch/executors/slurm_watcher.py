"""Decides when a Slurm job has ended."""

import subprocess

from submitit.slurm.slurm import SlurmInfoWatcher

_TERMINAL_STATES = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_REQUEUEABLE_STATES = {"NODE_FAIL", "PREEMPTED", "TIMEOUT"}
_SQUEUE_COMMAND = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]


class JobWatcher(SlurmInfoWatcher):
    """Corrects submitit's watcher, which treats PREEMPTED as active, and SUSPENDED and others as terminal."""

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        return self.get_state(job_id, mode).split()[0] in _TERMINAL_STATES  # as in "CANCELLED by 1000"

    def read_info(self, string: bytes | str) -> dict[str, dict[str, str]]:
        """Parse the sacct output `string`. It can report a stale state for a requeued job, so squeue is queried too."""
        records = super().read_info(string)
        ambiguous_ids = {job_id for job_id, record in records.items() if record["State"] in _REQUEUEABLE_STATES}
        if not ambiguous_ids:
            return records
        squeue_result = subprocess.run(_SQUEUE_COMMAND, capture_output=True, text=True, check=False)
        # If squeue fails, all ambiguous jobs are treated as active until the next poll.
        active_ids = ambiguous_ids if squeue_result.returncode else ambiguous_ids & set(squeue_result.stdout.split())
        return records | {job_id: records[job_id] | {"State": "REQUEUED"} for job_id in active_ids}
