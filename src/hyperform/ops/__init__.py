"""The operations behind the layers. Nothing here is public.

HKConv has four implementations, which compute the same result:

- `reference` follows the paper's equations in plain torch, and supports every option and device.
- `fused` takes the matrix product once per node, and then makes one pass over the edges, with a Numba kernel (`cpu`) or
  a Triton kernel (`gpu`).
- `fast_path` runs the same kernels with less overhead, for the default options.
- `per_edge` is a CPU kernel for the options that need a matrix product for each edge, such as the paper's activation.

`dispatch` chooses among all but `fast_path`.
"Eq." refers to Qu et al. (2024), and a variable `d_name` holds the gradient of the loss with respect to `name`.
"""
