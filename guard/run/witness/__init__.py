"""The process outside the chamber that serves a synthetic world and records effects.

It starts once for every run, so it imports nothing else of the guard.
"""
