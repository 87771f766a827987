"""`harness clean`: removes what killed runs left behind, in an engine and in clusters."""
