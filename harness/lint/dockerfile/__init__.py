"""A Dockerfile, followed instruction by instruction with no engine."""
