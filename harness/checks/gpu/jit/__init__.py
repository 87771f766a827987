"""The `jit` check: each run-time compiler compiles a real kernel."""
