"""Episodes, how they are played, and what is known about common environments."""
