"""The target that runs a scenario in the pods of a cluster."""
