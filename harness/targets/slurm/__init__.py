"""Runs checks under Apptainer, in one Slurm job."""
