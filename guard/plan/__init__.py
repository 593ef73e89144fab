"""From what must be proved to the calls that try it: fixtures, routes, targets and each run's script."""
