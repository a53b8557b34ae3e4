"""Kernels: exact."""
