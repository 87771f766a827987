"""`config`, `command` and `entrypoint`: what the image runs."""
