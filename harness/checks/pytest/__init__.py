"""`pytest`: the user's own testinfra suite, run against this run's container."""
