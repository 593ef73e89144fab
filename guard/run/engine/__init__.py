"""The machine's Docker engine. Only the guard talks to it, and it is never handed to a harness."""
