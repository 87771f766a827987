"""The `plugins` check: the libraries that variables name really load."""
