"""`uv-lock` and `uv-sync`: a uv project and its cache."""
