"""Kernels: simulation."""
