"""Setting up: find the jobs, write guard.toml, and say what is in force and what is missing."""
