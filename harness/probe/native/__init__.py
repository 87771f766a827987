"""Native libraries: where they are, and their bytes."""
