"""OpenCode. Quirks noted in this folder were found in 1.19.5."""
