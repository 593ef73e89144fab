"""What the operator says: guard.toml, needs, grants and the boundary; and how their files are read."""
