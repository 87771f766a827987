"""Python environments: their packages, and importing them."""
