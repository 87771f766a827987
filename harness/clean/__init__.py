"""`harness clean`: removes what killed runs left behind, in an engine, in clusters and among converted images."""
