"""`harness nightly`: many images, scenarios and targets in one run."""
