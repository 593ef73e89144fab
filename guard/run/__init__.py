"""Run a plan's arms, each in a chamber with a witness of its own. Nothing here interprets an answer."""
