"""Experiments over many networks, and the verdicts on their findings."""
