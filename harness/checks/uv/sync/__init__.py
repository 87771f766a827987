"""`uv-sync`: a frozen, offline sync from the image's own cache."""
