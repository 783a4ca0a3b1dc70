"""Labelled recordings in, trained models out. This needs torch."""
