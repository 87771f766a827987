"""What a pod needs from inside, since no engine does it."""
