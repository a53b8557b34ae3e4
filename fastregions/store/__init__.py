"""Map files: HDF5, streamed in chunks and written atomically."""
