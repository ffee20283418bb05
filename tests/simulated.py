"""A stand-in for a GPU. Tensors stay in the CPU's memory, but say that they are on the device, and obey its rules.

As on CUDA, they mix only with single numbers of the CPU, and NumPy cannot read them. Apple's "mps" has no float64
either. Nothing here checks that the real device has a kernel for an operation.

The device records each operation at which the host would wait for a real one.
"""

import contextlib

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from hyperform.ops import fused

MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type", "backward", "grad"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
# These return a value to the host, or a tensor whose shape depends on the values.
WAITING = {"item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose"}
WAITING |= {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount", "repeat_interleave"}


def is_there(tensor):
    return isinstance(tensor, Tensor) and tensor.__dict__.get("simulated", False)


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


class Device(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.in_backward = torch.device(kind, 0), False
        self.waits = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, dict(keywords or {})
        given = tensors_in((arguments, keywords))
        there = any(map(is_there, given))
        is_masked = name in INDEXING and any(index.dtype == torch.bool for index in tensors_in(arguments[1]))
        if there and (name in WAITING or is_masked):
            self.waits.append(name)
        if name == "__get__" and there:
            facts = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
            if (fact := getattr(function.__self__, "__name__", "")) in facts:
                return facts[fact]
        if name == "__set__":
            arguments[0].simulated = is_there(arguments[1]) if function.__self__.__name__ == "data" else there
            return function(*arguments)
        if name == "__deepcopy__":
            return self.put(function(*arguments), is_there(arguments[0]))
        if name in ("_parse_to", "device"):
            return function(*arguments, **keywords)
        if name in ("to", "cpu", "type_as"):
            return self.moved(name, *arguments, **keywords)
        if there and name in ("numpy", "__array__") and not keywords.get("force"):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")
        if keywords.get("device") is not None:
            there, keywords["device"] = torch.device(keywords["device"]).type != "cpu", "cpu"
            if there and name in ("tensor", "as_tensor") and not is_there(arguments[0]):
                self.waits.append(name)
            out = function(*arguments, **keywords)
            return self.put(
                out.clone() if any(out is tensor for tensor in given) and is_there(out) != there else out, there
            )
        if name.startswith("new_"):
            return self.put(function(*arguments, **keywords), is_there(arguments[0]))
        if there:
            self.check(name, arguments, keywords, given)
        out = function(*arguments, **keywords)
        # hyperform's operators return single numbers on the CPU.
        keeps_scalars = getattr(function, "namespace", None) == "hyperform"
        for result in tensors_in(out) if there else ():
            if not any(result is other for other in given) and (result.dim() or not keeps_scalars):
                self.put(result, True)
        return out

    def check(self, name, arguments, keywords, given):
        if keywords.get("generator") is not None:
            raise RuntimeError(f"Expected a '{self.device.type}' device type for generator but found 'cpu'")
        self.refuse_float64(*given)
        if name in INDEXING and is_there(arguments[0]):
            # The CPU may hold the indices, and what is copied into a slice.
            given = [arguments[0], *tensors_in(arguments[2:] if tensors_in(arguments[1]) else ())]
        # The engine makes its gradients out of sight, so they look like the CPU's.
        if (
            name not in MAY_MIX
            and not self.in_backward
            and any(tensor.dim() and not is_there(tensor) for tensor in given)
        ):
            raise RuntimeError(f"{name}: all tensors must be on the same device, and not on {self.device} and cpu")

    def moved(self, name, tensor, *arguments, **keywords):
        copy = keywords.pop("copy", False)
        if name == "cpu":
            there, dtype = False, None
        elif arguments and isinstance(arguments[0], Tensor):
            there, dtype = is_there(arguments[0]), arguments[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*arguments, **keywords)
            there = is_there(tensor) if device is None else device.type != "cpu"
        if there != is_there(tensor):
            self.waits.append(name)
        out = tensor.to(dtype or tensor.dtype, copy=copy or there != is_there(tensor))
        self.refuse_float64(*[out] * is_there(tensor))
        return self.put(out, there)

    def refuse_float64(self, *tensors):
        if self.device.type == "mps" and any(tensor.dtype in (torch.float64, torch.complex128) for tensor in tensors):
            raise TypeError("MPS has no float64")

    def put(self, tensor, there):
        self.refuse_float64(*[tensor] * there)
        tensor.simulated = there
        return tensor

    def also_in(self, run_backward):
        """The autograd engine, with this device in the Python code that it calls."""

        def run(*arguments, **keywords):
            before, self.in_backward = self.in_backward, True
            try:
                with self:
                    return run_backward(*arguments, **keywords)
            finally:
                self.in_backward = before

        return run

    def keeping(self, make):
        """The constructor of parameters, which no mode sees."""
        return lambda kind, data=None, *rest, **more: self.put(make(kind, data, *rest, **more), is_there(data))


@contextlib.contextmanager
def running(kind, with_triton=True):
    """A `Device` on which networks can train.

    On "cuda", Triton's interpreter runs the kernels. It is slow, and without `with_triton` the layers take the way that
    they take under `torch.compile`: through the custom operators, inside which the CPU's kernels run.
    """
    with pytest.MonkeyPatch.context() as patch, Device(kind) as device:
        patch.setattr(torch.autograd, "_engine_run_backward", device.also_in(torch.autograd._engine_run_backward))
        patch.setattr(torch.nn.Parameter, "__new__", device.keeping(torch.nn.Parameter.__new__))
        patch.setattr(fused, "_triton_fault", lambda index: None)
        patch.setattr(torch.cuda, "get_rng_state", lambda device: torch.zeros(1, dtype=torch.uint8))
        patch.setattr(torch.cuda, "set_rng_state", lambda state, device: None)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
        if not with_triton:
            patch.setattr(fused, "kernels_apply", lambda x: x.is_cpu)
        elif kind == "cuda":
            from hyperform.ops.gpu import launch

            patch.setattr(launch, "launch", interpreted(launch.launch))
        yield device


def interpreted(launch):
    """Hide the interpreter's tensor work, which is on the CPU, from the device and from `Operations`."""

    def run(kernel, *arguments, **options):
        for counter in Operations.active:
            counter.names.append(kernel.__name__)
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            launch(kernel, *arguments, **options)

    return run


class Operations(TorchDispatchMode):
    """Lists the Triton kernels and the operations of torch that run, apart from views and empty allocations."""

    active = []

    def __init__(self):
        super().__init__()
        self.names = []

    @contextlib.contextmanager
    def recording(self):
        self.active.append(self)
        try:
            with self:
                yield self.names
        finally:
            self.active.remove(self)

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if not function.is_view and not any(word in function.__name__ for word in ("empty", "promote_types")):
            self.names.append(function.__name__)
        return function(*arguments, **(keywords or {}))
