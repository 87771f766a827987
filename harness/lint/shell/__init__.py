"""What the shell commands of a RUN would do to the files of a stage. Nothing is run."""
