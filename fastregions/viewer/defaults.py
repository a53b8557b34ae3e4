"""The viewer's defaults, which commands can show without importing the rest of it."""

LOOP_EPOCHS = 6  # how many epochs get basins
