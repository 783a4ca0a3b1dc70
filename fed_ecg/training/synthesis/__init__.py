"""Synthetic variations of real recordings, to train on."""
