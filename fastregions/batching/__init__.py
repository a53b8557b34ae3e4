"""Map many checkpoints, on this machine or a Dask cluster."""
