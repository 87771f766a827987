"""One reading of shell text, for Dockerfiles, workflows and entrypoints. Nothing is run."""
