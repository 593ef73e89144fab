"""The sealed place where a harness runs."""
