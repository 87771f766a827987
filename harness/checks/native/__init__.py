"""`elf`, and what it shares with `gpu-arch`: reading native files, and the process that would load them."""
