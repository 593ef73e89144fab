"""What the operator does: check, suggest, init, learn, watch, gate and report, and the command line."""
