"""Holds the checks of a scenario against what a Dockerfile would build."""
