"""Makes torch's `meta` device as strict as a GPU, and records the operators that Apple's MPS lacks."""

import contextlib
import functools
import importlib.resources
import re

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode


def iterate_tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from iterate_tensors(value)


@functools.cache
def load_native_functions():
    """Return the entries of native_functions.yaml by operator. It covers all backends in every build."""
    text = (importlib.resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text()
    return {entry.partition("(")[0]: entry for entry in re.sub(r"#.*", "", text).split("\n- func: ")[1:]}


@functools.cache
def has_mps_kernel(operator_name):
    entry = load_native_functions().get(operator_name, "")
    if re.search(r"^    [\w, ]*\bMPS\b[\w, ]*:", entry, re.MULTILINE):
        return True
    if delegate := re.search(r"structured_delegate: (\S+)", entry):
        return has_mps_kernel(delegate[1])
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, f"aten::{operator_name}")
    composite_keys = "CompositeImplicitAutograd", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"
    # A composite usually calls the in-place variant, below the dispatch mode.
    in_place_name = re.sub(r"^\w+", r"\g<0>_", operator_name)
    return any(map(has_kernel, composite_keys)) and (
        in_place_name not in load_native_functions() or has_mps_kernel(in_place_name)
    )


def get_signature(value):
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype, value.device
    return tuple(map(get_signature, value)) if isinstance(value, list | tuple) else (type(value), value)


class OperatorChecker(TorchDispatchMode):
    """Intercepts every aten operator, including those of backward passes."""

    result_factories = {}  # noqa: RUF012 (meta kernels are slow, so result layouts are cached across tests)

    def __init__(self):
        super().__init__()
        self.unsupported_operators = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        schema = operator._schema
        cache_key = operator, get_signature(args), get_signature(tuple(kwargs.items()))
        if make_result := self.result_factories.get(cache_key):
            result = make_result(args)
        else:
            result = operator(*args, **kwargs)
            if isinstance(result, torch.Tensor) and result.is_meta:
                shape, strides, dtype, device = get_signature(result)
                if not schema.returns[0].alias_info:
                    self.result_factories[cache_key] = lambda _: torch.empty_strided(
                        shape, strides, dtype=dtype, device=device
                    )
                elif result is args[0] and get_signature(result) == cache_key[1][0]:
                    self.result_factories[cache_key] = lambda args: args[0]
        meta_tensors = [tensor for tensor in iterate_tensors([args, tuple(kwargs.values()), result]) if tensor.is_meta]
        if meta_tensors:
            operator_name = operator.name().removeprefix("aten::")
            if not has_mps_kernel(operator_name):
                self.unsupported_operators.add(f"{operator_name} has no kernel")
            if any(tensor.dtype in (torch.float64, torch.complex128) for tensor in meta_tensors):
                self.unsupported_operators.add(f"{operator_name} is in float64")
            if re.search(r"adaptive_\w+_pool2d$", operator_name) and any(
                max(sides) % min(sides) for sides in zip(args[0].shape[-2:], args[1], strict=True)
            ):
                self.unsupported_operators.add(f"{operator_name} has sides that do not divide")
        return result


class FakeGPU(TorchFunctionMode):
    """Rejects calls that mix devices. Host reads return zeros, and are counted."""

    def __init__(self):
        super().__init__()
        self.read_count = 0
        self._read_methods = ("cpu", "tolist")
        self._operator_checker = OperatorChecker()
        self.missing_on_mps = self._operator_checker.unsupported_operators

    def __enter__(self):
        self._operator_checker.__enter__()
        return super().__enter__()

    def __exit__(self, *exc_info):
        super().__exit__(*exc_info)
        self._operator_checker.__exit__(*exc_info)

    @contextlib.contextmanager
    def allow_scalar_reads(self):
        """Allow scalar reads, which playback uses but which would each synchronise during training."""
        previous_read_methods = self._read_methods
        self._read_methods = (*self._read_methods, "item", "__float__", "__int__")
        yield
        self._read_methods = previous_read_methods

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        function_name = getattr(function, "__name__", "")
        if function_name in self._read_methods and args[0].is_meta:
            self.read_count += 1
            return function(torch.zeros(args[0].shape, dtype=args[0].dtype))
        devices = {tensor.device.type for tensor in iterate_tensors([args, tuple(kwargs.values())]) if tensor.ndim}
        assert len(devices) < 2 or function_name in ("_has_compatible_shallow_copy_type",), (
            f"{function_name} mixes {devices}"
        )
        return function(*args, **kwargs)
