"""The numbers that a client adds to a secure sum, and what the server reads from the total."""

import math
from collections.abc import Sequence

import numpy as np

from fed_ecg.config import Config
from fed_ecg.federation.aggregation import check_weights, flatten, unflatten
from fed_ecg.federation.client import MOST_EVIDENCE
from fed_ecg.federation.privacy import clipped, noise_share
from fed_ecg.model.model import Weights
from fed_ecg.training.exam import MOST_EXAMINED
from fed_ecg.training.lessons import FULL

NO_EVIDENCE = 1e-4  # more than a sum's rounding, and less than one labelled beat


def _range_for(largest: float) -> float:
    """With a power of 2 as its range, a sum of zeros is exactly zero."""
    return 2.0 ** math.ceil(math.log2(largest))


MISTAKES_LIMIT = _range_for(MOST_EXAMINED * FULL)


def value_limit(config: Config) -> float:
    """Return the size at which the secure sum cuts off any one number of a contribution."""
    if config.privacy.epsilon:
        return _range_for(1 + config.privacy.clip + 10 * noise_share(config))
    return _range_for(MOST_EVIDENCE)


def contribution(
    upload: Weights, received: Weights, evidence: Sequence[float], settled: bool, config: Config
) -> np.ndarray:
    """Return [settled, each network's evidence, evidence × update], validated and clipped."""
    check_weights(upload, received, "this client's training")
    start = flatten(received)
    update, network = flatten(upload) - start, _network_of_each_weight(received, config)
    if config.privacy.epsilon:  # it is clipped and noised; no noise would cover the rest
        return np.r_[0, np.ones(len(evidence)), update]
    for index, count in enumerate(evidence):
        own = network == index
        longest = config.privacy.max_change * float(np.linalg.norm(start[own]))
        update[own] = count * clipped(update[own], longest)
    return np.r_[settled, evidence, update]


def read_sum(total: np.ndarray, sent: Weights, config: Config) -> tuple[Weights, list[float], int]:
    """Return the uploads' weighted mean, each network's evidence, and how many have settled."""
    settled, evidence, updates = np.split(total, [1, 1 + len(config.shared_parts)])
    evidence = np.where(evidence > NO_EVIDENCE, evidence, 0)
    divisor = np.where(evidence, evidence, np.inf)[_network_of_each_weight(sent, config)]
    return unflatten(flatten(sent) + updates / divisor, sent), evidence.tolist(), round(settled[0])


def _network_of_each_weight(weights: Weights, config: Config) -> np.ndarray:
    """Return indices into `config.shared_parts`, in the order of `flatten`."""
    return flatten(
        {
            name: np.full(array.size, index)
            for index, parts in enumerate(config.shared_parts.values())
            for name, array in weights.items()
            if name.startswith(parts)
        }
    ).astype(int)
