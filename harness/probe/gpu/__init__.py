"""The GPUs, and the programs that compute on them."""
