"""Hermes Agent. Quirks noted in this folder were measured on 0.19.0."""
