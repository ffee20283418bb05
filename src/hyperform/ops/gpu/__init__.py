"""Kernels for CUDA, in Triton. They are imported only when a layer is called on such a device."""
