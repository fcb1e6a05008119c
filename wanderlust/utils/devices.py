"""Device and precision selection, transfers, and torch's global settings."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from wanderlust.utils.cuda_graphs import CudaGraphBackend
from wanderlust.utils.errors import UserError, suggest_name
from wanderlust.utils.host import get_processor_name
from wanderlust.utils.seeds import GLOBAL_RNG_LOCK


@dataclass(frozen=True)
class ComputeConfig:
    device: torch.device
    bf16: bool
    graph_backend: Callable[[], CudaGraphBackend] | None = None  # None makes every `GraphFunction` run eagerly

    @classmethod
    def resolve(cls, device: str = "auto", precision: str = "auto", cuda_graphs: bool = False) -> ComputeConfig:
        """Resolve the values of `run.device`, `run.precision` and `run.cuda_graphs` on this machine."""
        resolved_device = _resolve_device(device)
        if precision == "bf16" and resolved_device.type == "mps":
            raise UserError("bf16 is not supported on mps. Use run.precision=fp32.")
        bf16 = _has_bf16(resolved_device) if precision == "auto" else precision == "bf16"
        return cls(resolved_device, bf16, CudaGraphBackend if cuda_graphs and resolved_device.type == "cuda" else None)

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else get_processor_name()

    def autocast(self) -> contextlib.AbstractContextManager[Any]:
        """Enable mixed precision. Casts of weights are cached within the block, so weights must not change in it."""
        return torch.autocast(self.device.type, torch.bfloat16) if self.bf16 else contextlib.nullcontext()

    @contextlib.contextmanager
    def configure_inference(self) -> Iterator[None]:
        """Enable mixed precision with one thread, which frees the other cores for the environment workers."""
        with use_threads(1), self.autocast():
            yield


def disable_autocast(like: torch.Tensor) -> contextlib.AbstractContextManager[Any]:
    """Disable mixed precision on the device of `like`."""
    device_type = like.device.type
    is_enabled = device_type in ("cpu", "cuda") and torch.is_autocast_enabled(device_type)
    return torch.autocast(device_type, enabled=False) if is_enabled else contextlib.nullcontext()


def to_device(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy `values` to `device` asynchronously. On the CPU, the tensor shares the memory of `values`."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def copy_to_host(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """Copy `tensors`, which share one device, to the host, and wait for that device once."""
    if not any(tensor.is_cuda for tensor in tensors.values()):
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    pinned_tensors = {name: tensor.to("cpu", non_blocking=True) for name, tensor in tensors.items()}
    copy_event = torch.cuda.Event(blocking=True)  # the thread sleeps, which frees its core for an environment worker
    copy_event.record()
    copy_event.synchronize()
    return {name: tensor.numpy() for name, tensor in pinned_tensors.items()}


@contextlib.contextmanager
def use_threads(thread_count: int) -> Iterator[None]:
    """Set the number of torch threads to `thread_count` within the block."""
    previous_count = torch.get_num_threads()
    if thread_count == previous_count:  # `set_num_threads` clears the kernel cache
        yield
        return
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the generators of the CPU and of `device`. `torch.manual_seed` would also reseed every other device."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextlib.contextmanager
def preserve_torch_rng(device: torch.device) -> Iterator[None]:
    """Restore the generators of the CPU and of `device` after the block. Other threads wait until then."""
    is_accelerator = device.type in ("cuda", "mps")
    devices = [device] if is_accelerator else []
    with GLOBAL_RNG_LOCK, torch.random.fork_rng(devices, device_type=device.type if is_accelerator else "cuda"):
        yield


@contextlib.contextmanager
def configure_torch(compute: ComputeConfig, thread_count: int) -> Iterator[None]:
    """Configure torch for `compute` and `thread_count`, and restore its settings and generators after the block."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(preserve_torch_rng(compute.device))
        stack.enter_context(use_threads(thread_count))
        if compute.device.type == "cuda":
            stack.enter_context(torch.cuda.device(compute.device))  # the default, GPU 0, may be unsupported
            stack.enter_context(_configure_cuda_kernels(allow_tf32=compute.bf16))
        else:  # fp32 always means IEEE precision on a CPU
            mkldnn: Any = torch.backends.mkldnn
            for kernels in (mkldnn.matmul, mkldnn.conv, mkldnn.rnn):
                stack.enter_context(_use_fp32_precision(kernels, "ieee"))
        yield


@contextlib.contextmanager
def _configure_cuda_kernels(allow_tf32: bool) -> Iterator[None]:
    """Select deterministic convolutions and the fp32 precision.

    Torch has an older and a newer set of precision flags, and the getters of the older raise RuntimeError unless both
    agree. So both are set, and older flags that the caller's own settings make unreadable return to their defaults.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    cuda_kernels = (backends.cuda.matmul, cudnn.conv, cudnn.rnn)
    matmul_precision = "highest"
    cudnn_tf32 = True
    with contextlib.suppress(RuntimeError):
        matmul_precision = torch.get_float32_matmul_precision()
    with contextlib.suppress(RuntimeError):
        cudnn_tf32 = cudnn.allow_tf32
    with contextlib.ExitStack() as stack:
        stack.enter_context(_use_fp32_precision(backends.mkldnn.matmul, "ieee"))  # the older setter changes this too
        for kernels in cuda_kernels:
            stack.enter_context(_use_fp32_precision(kernels, "tf32" if allow_tf32 else "ieee"))
        stack.callback(torch.set_float32_matmul_precision, matmul_precision)
        torch.set_float32_matmul_precision("high" if allow_tf32 else "highest")
        for flag, value in (("allow_tf32", allow_tf32), ("deterministic", True), ("benchmark", False)):
            stack.callback(setattr, cudnn, flag, cudnn_tf32 if flag == "allow_tf32" else getattr(cudnn, flag))
            setattr(cudnn, flag, value)
        for kernels in cuda_kernels:  # `allow_tf32 = False` makes them inherit the caller's global setting
            kernels.fp32_precision = "tf32" if allow_tf32 else "ieee"
        yield


@contextlib.contextmanager
def _use_fp32_precision(kernels: Any, precision: str) -> Iterator[None]:
    previous_precision = kernels.fp32_precision
    kernels.fp32_precision = precision
    try:
        yield
    finally:
        kernels.fp32_precision = "none"  # inherits the global setting, which may be its previous state
        if kernels.fp32_precision != previous_precision:
            kernels.fp32_precision = previous_precision


def list_usable_gpus() -> list[int]:
    """Return the indices of the CUDA devices that the driver can open and that this build of torch supports."""
    return (
        [gpu_index for gpu_index in range(torch.cuda.device_count()) if _is_supported_gpu(gpu_index)]
        if torch.cuda.is_available()
        else []
    )


def assign_job_devices(name: str, job_count: int) -> list[str]:
    """Return a device for each of `job_count` concurrent jobs: round-robin over the GPUs, unless `name` is one GPU."""
    gpu_indices = list_usable_gpus() if name.strip().lower() in ("auto", "cuda") else []
    return [
        f"cuda:{gpu_indices[job_index % len(gpu_indices)]}" if len(gpu_indices) > 1 else name
        for job_index in range(job_count)
    ]


def _is_supported_gpu(gpu_index: int) -> bool:
    """Compare compute capabilities, because launching a test kernel would create a CUDA context on every GPU."""
    try:
        capability = torch.cuda.get_device_capability(gpu_index)
    except RuntimeError, AssertionError:
        return False
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # ROCm names none of these
    # A binary (sm) runs on later GPUs of the same major version, and PTX (compute) on all later GPUs.
    return not targets or any(
        (int(major), int(minor)) <= capability and (target_type == "compute" or int(major) == capability[0])
        for target_type, major, minor in targets
    )


def _has_mps() -> bool:
    """Test an allocation, because a virtualised Mac can report an unusable GPU."""
    try:
        return torch.backends.mps.is_available() and bool(torch.ones(1, device="mps").item())
    except RuntimeError:
        return False


def _resolve_device(name: str) -> torch.device:
    name = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,3})?", name):
        raise UserError(f"unknown device {name!r:.100}. {suggest_name(name, ['auto', 'cpu', 'cuda', 'mps'])}")
    if name == "cpu":
        return torch.device(name)
    gpu_indices = list_usable_gpus()
    if name in ("auto", "cuda") and gpu_indices:
        return torch.device("cuda", gpu_indices[0]) if gpu_indices[0] else torch.device("cuda")
    if name in ("auto", "mps") and _has_mps():
        return torch.device("mps")
    if name.startswith("cuda:") and int(name[5:]) in gpu_indices:
        return torch.device("cuda", int(name[5:]))
    if name == "auto":
        return torch.device("cpu")
    raise UserError(
        f"torch finds no usable device {name} on this host ({len(gpu_indices)} of {torch.cuda.device_count()} "
        "CUDA devices are compatible with its build and the driver). Use --device auto or --device cpu."
    )


def _has_bf16(device: torch.device) -> bool:
    """Return whether `device` supports bf16 natively. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
