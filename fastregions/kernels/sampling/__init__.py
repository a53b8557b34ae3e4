"""Kernels: sampling."""
