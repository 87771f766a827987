"""The labels on a run's containers, volumes and pods, by which `harness clean` finds leftovers."""

RUN_LABEL = "harness.run"
EXPIRES_LABEL = "harness.expires"  # seconds since 1970, after which the object is a leftover
OWNER_LABEL = "harness.owner"  # in an engine: the process that made it
