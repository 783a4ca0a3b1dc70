"""Signal in, beats and their features out."""
