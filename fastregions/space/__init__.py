"""The sets of states that can be mapped (windows, surfaces and boxes), and how their defaults are chosen."""
