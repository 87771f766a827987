"""Reading, signing and verifying reports."""
