"""Many recordings at once, on every core."""
