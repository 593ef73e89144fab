"""Run a plan's arms, each in a chamber of its own."""
