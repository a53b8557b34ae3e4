"""Read file formats into arrays and plain values, knowing nothing of what those mean."""
