"""Gemini CLI. Quirks noted in this folder were measured on 0.72.0."""
