"""Clipping, and differential privacy for all that one client holds.

Each client adds a share of the Gaussian noise to its own clipped update. Any sum of
`privacy.min_clients` updates then holds all the noise that ε calls for, even in the eyes of a
client, who can subtract its own.
"""

import math
from collections.abc import Sequence
from functools import cache
from random import SystemRandom

import numpy as np

from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten, unflatten
from fed_ecg.model.model import Weights


def clipped(update: np.ndarray, length: float) -> np.ndarray:
    """Shorten a vector to at most this L2 norm."""
    return update * (length / max(length, float(np.linalg.norm(update))))


def with_noise(
    trained: Weights, received: Weights, config: Config, seed: Sequence[int] | None
) -> Weights:
    """Return what a client may upload in place of its trained weights."""
    start = flatten(received)
    update = clipped(flatten(trained) - start, config.privacy.clip)
    noise = noise_share(config) * _standard_normal(len(update), seed)
    return unflatten(start + update + noise, received)


def _standard_normal(count: int, seed: Sequence[int] | None) -> np.ndarray:
    if seed is not None:
        return np.random.default_rng(seed).standard_normal(count)
    secret = SystemRandom()  # NumPy's generators are not made to resist prediction
    return np.array([secret.gauss() for _ in range(count)])


@cache
def noise_share(config: Config) -> float:
    """Return the standard deviation of the noise that one client adds to each weight."""
    privacy = config.privacy
    if not privacy.epsilon:
        return 0
    from dp_accounting import get_sigma_gaussian

    # R Gaussian mechanisms compose to exactly one that has 1/√R of their noise.
    multiplier = get_sigma_gaussian(privacy.epsilon, privacy.delta) * math.sqrt(paid_rounds(config))
    return multiplier * privacy.clip / math.sqrt(privacy.min_clients - 1)


def paid_rounds(config: Config) -> float:
    """Return how many rounds ε pays for over a federation's life. Without ε there is no end."""
    privacy = config.privacy
    return (privacy.rounds or config.rounds.limit) if privacy.epsilon else math.inf


def epsilon_spent(config: Config, rounds: int) -> float:
    """Return the ε of so many rounds, at the config's δ. It grows about as their root."""
    from dp_accounting import get_epsilon_gaussian, get_sigma_gaussian

    epsilon, delta, paid = config.privacy.epsilon, config.privacy.delta, paid_rounds(config)
    if not (epsilon and rounds):
        return 0
    sigma = get_sigma_gaussian(epsilon, delta) * math.sqrt(paid / rounds)
    return epsilon if rounds == paid else float(get_epsilon_gaussian(sigma, delta))


def check_group(config: Config, clients: int) -> None:
    """Refuse rounds whose noise would add up to less than ε calls for."""
    if config.privacy.epsilon and clients < config.privacy.min_clients:
        raise FedEcgError(
            f"a round has {clients} clients, but privacy.epsilon counts on the noise of"
            f" privacy.min_clients = {config.privacy.min_clients}; lower that or add patients"
        )
