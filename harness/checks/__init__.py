"""The kinds of check, by subject. Each has its keys, the facts that it asks for, and its verdict."""
