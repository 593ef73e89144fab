"""A policy guard for unattended agents. The command line is the interface; every submodule is private."""

import os
import sys

# A gate inherits its job's variables. A module of the job's project must not take the place of one that we import.
if _given := os.environ.get("PYTHONPATH"):
    sys.path.sort(key={os.path.abspath(each) for each in _given.split(":")}.__contains__)

__version__ = "0.4.0"
__all__ = ["__version__"]
