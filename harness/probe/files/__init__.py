"""Facts about files, folders and mounts."""
