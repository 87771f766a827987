"""Holds GitHub Actions workflows to a contract about where their caches live."""
