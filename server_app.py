"""Flower's entry point for the server."""

from fed_ecg.federation.simulation.server_app import app

__all__ = ["app"]
