"""Models for tests."""

from dataclasses import replace

from fed_ecg import load_model
from fed_ecg.config import Architecture
from fed_ecg.training.loop import initial_weights


def window_model():
    """An untrained model with the patent's features, which are taken at another rate."""
    architecture = Architecture(features="window", network="dense")
    return replace(
        load_model(), architecture=architecture, weights=initial_weights(architecture, 0)
    )
