"""Fixtures, routes, and the plan for a request."""
