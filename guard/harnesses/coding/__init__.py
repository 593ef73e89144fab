"""What the adapters of command-line coding agents share."""
