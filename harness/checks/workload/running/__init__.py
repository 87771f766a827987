"""Checks of the running command: its ports, its processes and its answers."""
