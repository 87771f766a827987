"""`harness prewarm`: pulls one digest onto the nodes of several clusters, and Modal. `run.prewarm` is the way in."""
