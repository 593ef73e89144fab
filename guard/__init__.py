"""A policy guard for unattended agents. The command line is the interface; every submodule is private."""

__version__ = "0.4.0"
__all__ = ["__version__"]
