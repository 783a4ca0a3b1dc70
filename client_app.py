"""Flower's entry point for the client."""

from fed_ecg.federation.simulation.client_app import app

__all__ = ["app"]
