"""Numbers that describe a map."""
