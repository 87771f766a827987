"""`credentials`: none is left in the image. A finding names the place, and never the value."""
