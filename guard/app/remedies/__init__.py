"""After a HOLD: explain it, replay a probe, and search for a narrower policy that a real check approves."""
