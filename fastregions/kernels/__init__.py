"""Compiled kernels and their drivers. They know arrays only."""
