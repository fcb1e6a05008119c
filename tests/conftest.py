import gc
import multiprocessing
import os
import sys
from unittest import mock

import pytest

os.environ["GOMP_SPINCOUNT"] = "2000"  # as the command line sets it; OpenMP reads it when torch is imported

import torch

from tests import support  # noqa: F401 (registers the small environments)
from wanderlust.config import model_registry as registry
from wanderlust.launch.executors import local
from wanderlust.utils import imports, processes
from wanderlust.utils.host import disable_malloc_trimming


@pytest.fixture(autouse=True, scope="session")
def process_settings():
    os.environ["OMP_NUM_THREADS"] = "1"  # an idle OpenMP thread would spin on a core that another test needs
    disable_malloc_trimming()
    gc.freeze()  # excludes imported objects from full garbage collections
    with mock.patch("os.fsync"):  # no test needs durable writes
        yield


@pytest.fixture(autouse=True, scope="session")
def hidden_gpus():
    """Hide GPUs from this process and its children, so that `auto` selects the CPU."""
    has_cuda = torch.cuda.is_available()
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""), mock.patch("torch.cuda.is_available", lambda: False):
        yield has_cuda, visible_devices


@pytest.fixture
def with_cuda(hidden_gpus, monkeypatch):
    has_cuda, visible_devices = hidden_gpus
    if not has_cuda:
        pytest.skip("no CUDA device")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    if visible_devices is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    else:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)


@pytest.fixture(autouse=True)
def seeded_single_thread():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def isolated_user_code(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    registry._custom_models.clear()
    imports.imported_modules.clear()


@pytest.fixture
def forked_jobs(monkeypatch):
    """Fork jobs from a server that has imported the package but no test module, which saves seconds per job."""
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload([local.__name__])

    def fork_job(*arguments, daemon):
        with mock.patch.object(processes, "SPAWN_CONTEXT", server):
            return processes.spawn_process(*arguments, daemon=daemon)

    monkeypatch.setattr(local, "spawn_process", fork_job)
