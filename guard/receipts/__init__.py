"""The lock, signed receipts, their store, and acceptances."""
