"""Claude Code. Quirks noted in this folder were measured on 2.1.358."""
