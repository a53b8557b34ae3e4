"""Kernels: raster."""
