"""`packages`: the installed distributions are the wanted ones, and fit together."""
