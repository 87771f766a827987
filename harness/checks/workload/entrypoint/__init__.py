"""`entrypoint`: what the image starts can be started. Nothing is run."""
