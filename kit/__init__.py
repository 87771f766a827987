"""The GPU kit: the harness and the real-GPU tests in one folder, for a machine with only a GPU and a Python."""
