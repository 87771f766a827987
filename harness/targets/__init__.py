"""Places where checks run. A new one is a subclass of `base.Target`, and a line in `kinds.py`."""
