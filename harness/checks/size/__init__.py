"""The `size` check, and what takes the space in an image."""
