"""`imports`: modules load, in order, in one process."""
