"""`imports` and `packages`: the installed Python packages."""
