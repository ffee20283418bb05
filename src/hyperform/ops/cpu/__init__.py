"""Kernels for the CPU, compiled by Numba for the processor at hand."""
