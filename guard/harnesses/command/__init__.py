"""An in-house runner, described in guard.toml."""
