"""The Docker chamber. It needs no bind mount, so the engine may be on another machine."""
