"""What the operator says: guard.toml, needs and the boundary. It also reads shell text and hides secrets."""
