"""Studies: experiments that train many networks, and test claims about them. Start at `study_runner.py`."""
