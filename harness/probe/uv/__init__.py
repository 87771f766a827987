"""What a sync made: its files, and how they are linked to the cache."""
