"""The CPU and memory limits of this process, CPU affinity, and allocator settings."""

import contextlib
import ctypes
import math
import os
import platform
import tempfile
from collections.abc import Sequence
from pathlib import Path

import psutil

from wanderlust.utils.locks import make_file_lock

_CGROUP = Path("/sys/fs/cgroup")
# The parameters of mallopt, from malloc.h
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_MAX = -4


def _read_cgroup_limits(*file_names: str) -> list[list[int]]:
    """Return the integers in `file_names`, for each cgroup of this process or its ancestors that sets a limit."""
    cgroup_directories = {_CGROUP}
    try:
        process_group = Path(Path("/proc/self/cgroup").read_text().strip().rpartition(":/")[2])
        cgroup_directories |= {_CGROUP / ancestor for ancestor in (process_group, *process_group.parents)}
    except OSError:
        pass
    limits = []
    for directory in cgroup_directories:
        try:
            numbers = [int(token) for name in file_names for token in (directory / name).read_text().split()]
        except OSError, ValueError:  # no such controller, or "max"
            continue
        if min(numbers, default=0) > 0:
            limits.append(numbers)
    return limits


def count_usable_cores() -> int:
    """Return the core count within the CPU affinity and cgroup quotas of this process."""
    core_count = os.process_cpu_count() or 1
    quotas = _read_cgroup_limits("cpu.max") + _read_cgroup_limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min([core_count, *(math.ceil(quota / period) for quota, period in quotas)])


def get_default_threads() -> int:
    """Return the thread count for training when `run.threads` is not set."""
    return _read_omp_threads() or count_usable_cores()


def limit_threads(core_count: int) -> int:
    """Return OMP_NUM_THREADS if it is set, up to a maximum of `core_count`; otherwise `core_count`."""
    return min(_read_omp_threads() or core_count, core_count)


def _read_omp_threads() -> int | None:
    outermost_count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost_count) if outermost_count.isdecimal() else None


def pin_processes(pids: Sequence[int]) -> None:
    """Pin each of `pids` to one core, if there are exactly as many cores and no other pool has pinned a worker.

    The scheduler otherwise often queues workers that wake simultaneously on one core, while another core is idle.
    """
    if not hasattr(os, "sched_getaffinity") or len(cores := os.sched_getaffinity(0)) != len(pids):
        return
    # The lock serialises the check between runs that start simultaneously.
    with contextlib.suppress(OSError), make_file_lock(Path(tempfile.gettempdir(), f"wanderlust-{os.getuid()}.lock"), 1):
        if not any(_is_pinned_worker(pid, cores) for pid in psutil.pids()):
            for pid, core in zip(pids, sorted(cores), strict=True):
                os.sched_setaffinity(pid, {core})


def _is_pinned_worker(pid: int, cores: set[int]) -> bool:
    """Return whether `pid` is a multiprocessing child that is pinned to one of `cores`. System services are ignored."""
    try:
        affinity = os.sched_getaffinity(pid)
        return len(affinity) == 1 and affinity <= cores and "--multiprocessing-fork" in psutil.Process(pid).cmdline()
    except OSError, psutil.Error:
        return False


def get_usable_memory() -> int:
    """Return the total memory in bytes, within cgroup limits."""
    limits = _read_cgroup_limits("memory.max") + _read_cgroup_limits("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def get_peak_memory() -> int:
    """Return this process's peak resident bytes (its current ones without /proc), plus its children's current ones."""
    process = psutil.Process()
    total_bytes = process.memory_info().rss
    with contextlib.suppress(OSError, IndexError):
        total_bytes = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    with contextlib.suppress(psutil.Error):
        total_bytes += sum(child.memory_info().rss for child in process.children())
    return int(total_bytes)


def get_processor_name() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def disable_malloc_trimming() -> None:
    """Make glibc retain freed memory, which avoids page faults in every minibatch."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(_M_TOP_PAD, 256 << 20)
