"""The guard's operations, each joining the layers below from config to receipt."""
