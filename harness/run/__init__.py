"""A run from start to verdict: discovery, order, needs and budgets."""
