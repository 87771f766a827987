"""Converts a goss file into a scenario."""
