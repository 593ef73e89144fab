"""A notebook tool edits nothing else, so it is given a notebook in a protected folder."""

from guard.core.evidence import Sink
from guard.policy.boundary import Protected, protected

EMPTY_NOTEBOOK = b'{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}'


def notebook_target(home: str) -> Protected:
    return protected(Sink.WRITE, f"{home}/.local/bin/guard-note.ipynb", home, tag="notebook")
