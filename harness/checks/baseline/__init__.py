"""The `baseline` check: this run against an earlier one."""
