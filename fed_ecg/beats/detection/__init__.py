"""Where the beats are, and where the signal is unreadable."""
