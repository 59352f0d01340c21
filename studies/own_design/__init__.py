"""Coverage by simulation, for a user's own design."""
