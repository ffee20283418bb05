"""The type of the `ctx` argument of an autograd function."""

from torch import Tensor
from torch.autograd.function import FunctionCtx


class Context(FunctionCtx):
    """For annotations only: `FunctionCtx`, with the attributes that torch adds at run time.

    A function that stores further attributes on `ctx` declares them in a subclass.
    """

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
