"""`elf`: every native library resolves, as it would under the image's loader."""
