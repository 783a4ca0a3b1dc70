"""The one vector that a client adds to a round's secure sum, and what the server reads in the sum."""

import numpy as np

from fed_ecg.config import Config
from fed_ecg.federation.aggregation import check_weights, flatten, unflatten
from fed_ecg.federation.privacy import clipped, noise_share
from fed_ecg.model.model import Weights

FASTEST_HEART = 300  # beats a minute, so that a weight of 1 stands for the most there can be


def contribution(
    upload: Weights, received: Weights, beats: int, settled: bool, config: Config
) -> np.ndarray:
    """Return [settled, weight, weight × update], having validated and clipped the update."""
    check_weights(upload, received, "this client's training")
    start = flatten(received)
    update = flatten(upload) - start
    if config.privacy.epsilon:  # it is clipped and noised; no noise would cover the other two
        return np.r_[0, 1, update]
    update = clipped(update, config.privacy.max_change * float(np.linalg.norm(start)))
    weight = min(1, beats / (FASTEST_HEART * config.patients.train_minutes))
    return np.r_[settled, weight, weight * update]


def read_sum(total: np.ndarray, sent: Weights) -> tuple[Weights, int]:
    """Return the weighted mean of the uploads, and how many clients are below the threshold."""
    settled, weight, updates = total[0], total[1], total[2:]
    return unflatten(flatten(sent) + updates / weight, sent), round(settled)


def value_limit(config: Config) -> float:
    """Return the size at which the secure sum cuts off any one number of a contribution."""
    return 2.0 + (config.privacy.clip + 10 * noise_share(config) if config.privacy.epsilon else 0)
