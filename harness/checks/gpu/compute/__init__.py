"""`gpu`: proves that the image computes on each device."""
