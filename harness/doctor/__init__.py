"""`harness doctor`: whether a runner is fit for a job. `run` tells the story."""
