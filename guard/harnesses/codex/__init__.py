"""Codex CLI. Quirks noted in this folder were measured on 0.177.3."""
