"""What the verdict is told: what adapters declare, and what the witness recorded. Nothing here is a judgement."""
