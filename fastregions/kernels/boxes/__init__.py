"""Kernels: boxes."""
