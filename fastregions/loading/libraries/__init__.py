"""What the checkpoints of particular libraries mean. `recognition.py` says how to add a library."""
