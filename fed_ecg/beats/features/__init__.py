"""What a network is told about each beat."""
