"""Runs checks under Apptainer, as the caller."""
