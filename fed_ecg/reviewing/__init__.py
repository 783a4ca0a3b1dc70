"""Labelling a few well-chosen beats, by a person on a local page or by reference annotations."""
