"""Starts the image's own command, and tells what became of it."""
