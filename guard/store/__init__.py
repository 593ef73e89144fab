"""The lock, signed receipts and acceptances. `migrate.py` is the only file that knows an older format."""
