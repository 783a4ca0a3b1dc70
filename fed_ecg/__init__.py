"""Personalised, federated heartbeat classification."""
