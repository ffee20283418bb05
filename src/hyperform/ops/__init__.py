"""The operations behind the layers. Nothing here is public.

HKConv has three implementations, which compute the same result:

- `reference` follows the paper's equations in plain torch, and supports every option and device.
- `fused` makes one pass over the edges, with a Numba kernel (`cpu`) or a Triton kernel (`gpu`).
- `fast_path` runs the same CPU kernel with less overhead, for the default options.

`dispatch` chooses between the first two. "Eq." refers to Qu et al. (2024), and a variable `d_name` holds the gradient
of the loss with respect to `name`.
"""
