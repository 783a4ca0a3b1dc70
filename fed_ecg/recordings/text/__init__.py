"""Delimited text, as devices export it and people type it."""
