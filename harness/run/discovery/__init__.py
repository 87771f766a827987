"""With no scenario: finds out what the image is, and writes the checks that apply."""
