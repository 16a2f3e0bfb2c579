"""Which tracks are one person."""
