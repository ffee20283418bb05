"""The fused kernel for CUDA, in Triton. Only a call on such a device imports it."""
