"""Predicted beats against reference beats, by ANSI/AAMI EC57."""
