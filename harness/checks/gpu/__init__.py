"""`gpu`, `gpu-arch` and `gpu-stack`: whether the image can compute on a GPU, and does."""
