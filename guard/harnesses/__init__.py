"""One folder for each harness, each with one typed record. registry.py lists them."""
