"""Kernels for the CPU, which Numba compiles for the processor that runs them.

The kernels share these terms:

- A *pack* is a SIMD vector of `simd.LANES` floats, each in its own *lane*.
- A *tile* is a group of `LANES` edges that are processed together. A scalar that each edge has is one pack, with a
  lane for each edge. A vector that each edge has is an array with a row for each edge.
- The *time* of a point x is its time coordinate sqrt(1 + |x|^2), and its *excess* is the time minus 1. Likewise the
  excess of a distance d is cosh d - 1. Working with the excess avoids cancellation for small distances.
- `d_name` is the gradient of the loss with respect to `name`, and `name_backward` computes the gradients of the
  arguments of the function `name`.
- A kernel with the arguments `start` and `stop` processes that range of edges or rows, which is one thread's share.
"""
