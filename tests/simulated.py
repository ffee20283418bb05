"""A stand-in for a GPU. Tensors stay in the CPU's memory, but say that they are on the device, and obey its rules.

As on CUDA, they mix only with single numbers of the CPU, and NumPy cannot read them. Apple's "mps" has no float64
either. Nothing here checks that the real device has a kernel for an operation.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type", "backward", "grad"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}


def is_there(tensor):
    return isinstance(tensor, Tensor) and tensor.__dict__.get("simulated", False)


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


class Device(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.in_backward = torch.device(kind, 0), False

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, dict(keywords or {})
        given = tensors_in((arguments, keywords))
        there = any(map(is_there, given))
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
            out = function(*arguments, **keywords)
            return self.put(out.clone() if any(out is own for own in given) and is_there(out) != there else out, there)
        if name.startswith("new_"):
            return self.put(function(*arguments, **keywords), is_there(arguments[0]))
        if there:
            self.check(name, arguments, keywords, given)
        out = function(*arguments, **keywords)
        for own in tensors_in(out) if there else ():
            if not any(own is other for other in given):
                self.put(own, True)
        return out

    def check(self, name, arguments, keywords, given):
        if keywords.get("generator") is not None:
            raise RuntimeError(f"Expected a '{self.device.type}' device type for generator but found 'cpu'")
        self.refuse_float64(*given)
        if name in INDEXING and is_there(arguments[0]):
            # The CPU may hold the indices, and what is copied into a slice.
            given = [arguments[0], *tensors_in(arguments[2:] if tensors_in(arguments[1]) else ())]
        # The engine makes its gradients out of sight, so they look like the CPU's.
        if name not in MAY_MIX and not self.in_backward and any(own.dim() and not is_there(own) for own in given):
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
        out = tensor.to(dtype or tensor.dtype, copy=copy or there != is_there(tensor))
        self.refuse_float64(*[out] * is_there(tensor))
        return self.put(out, there)

    def refuse_float64(self, *tensors):
        if self.device.type == "mps" and any(own.dtype in (torch.float64, torch.complex128) for own in tensors):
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
