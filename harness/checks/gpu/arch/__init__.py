"""`gpu-arch`: the libraries hold device code for the GPUs that they must run on."""
