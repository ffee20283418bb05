"""The fused HKConv kernel for CUDA, in Triton. It is imported only when a layer is called on such a device."""
