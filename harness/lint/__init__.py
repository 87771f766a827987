"""Analysis of what an image is made from: its Dockerfile, its build context and its workflows."""
