"""Running programs: as whom, with what limits, and in which temporary folders."""
