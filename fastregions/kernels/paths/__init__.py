"""Kernels: paths."""
