"""Figures, animations and the viewer."""
