"""A trained model: its file, and what it makes of beats. This needs no torch."""
