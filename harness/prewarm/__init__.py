"""`harness prewarm`: pulls one digest onto the nodes of several clusters. `run.prewarm` is the way in."""
