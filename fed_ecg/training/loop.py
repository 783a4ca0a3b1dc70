"""The one training loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from fed_ecg.beats.features.sets import FEATURE_SETS
from fed_ecg.config import Architecture, Schedule
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model, Weights
from fed_ecg.recordings.recording import Integers
from fed_ecg.training.examples import Examples
from fed_ecg.training.networks import NETWORKS, Network

Optimiser = Callable[[list[Tensor], float], None]  # takes the gradients and the step size


def focal_loss(logits: Tensor, classes: Tensor, gamma: float) -> Tensor:
    """Return the mean of -(1 - p)^γ log p, where p is the probability of the true class."""
    surprise = torch.nn.functional.cross_entropy(logits, classes, reduction="none")
    if gamma:  # the floor keeps the slope finite at p = 1 when γ < 1
        surprise = surprise * (-torch.expm1(-surprise)).clamp_min(1e-12) ** gamma
    return surprise.mean()


def initial_weights(architecture: Architecture, seed: int) -> Weights:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return _weights(_blank_network(architecture))


def train(
    model: Model,
    real: Examples,
    remixed: Examples,
    schedule: Schedule,
    rng: np.random.Generator,
    parts: tuple[str, ...] = ("",),
) -> Model:
    """Return a trained copy of the model. Only weights whose names start as `parts` change."""
    network, batches = _network(model), _batches(len(real), len(remixed), schedule, rng)

    def loss(step: int) -> Tensor:
        beats = Examples.joined([real[batches[step][0]], remixed[batches[step][1]]])
        logits = network(torch.from_numpy(beats.features))
        truth = torch.from_numpy(beats.classes).repeat_interleave(logits.shape[1])  # by member
        return focal_loss(logits.flatten(0, 1), truth, schedule.gamma)

    return model.with_weights(descend(network, parts, loss, len(batches), schedule))


def descend(
    network: torch.nn.Module,
    parts: tuple[str, ...],
    loss: Callable[[int], Tensor],
    steps: int,
    schedule: Schedule,
    steepest: float | None = None,
) -> Weights:
    """Lower each step's loss with Adam. Train and return the weights whose names start as `parts`.

    A gradient is shortened to `steepest`.
    """
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name.startswith(parts))
    parameters: list[Tensor] = [each for each in network.parameters() if each.requires_grad]
    optimise = _adam(parameters, schedule.weight_decay)
    with _one_thread():
        for step in range(steps):
            gradients = list(torch.autograd.grad(loss(step), parameters, materialize_grads=True))
            if steepest and (slope := float(torch.nn.utils.get_total_norm(gradients))) > steepest:
                gradients = [each * (steepest / slope) for each in gradients]
            progress = (step + 0.5) / steps
            envelope = min(10 * progress, 1, 1.5 * (1 - progress)) if schedule.anneal else 1
            with torch.no_grad():
                optimise(gradients, schedule.learning_rate * envelope)

    weights = {name: x for name, x in _weights(network).items() if name.startswith(parts)}
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise FedEcgError("training diverged to NaN; lower the learning_rate")
    return weights


def _batches(
    real: int, remixed: int, schedule: Schedule, rng: np.random.Generator
) -> list[tuple[Integers, Integers]]:
    """Return for each step its rows of the real examples and of the remixed ones."""
    from_remixed = int(schedule.batch_size * schedule.remix_share) if remixed else 0
    from_real = min(real, schedule.batch_size - from_remixed)
    steps = max(schedule.steps, math.ceil(schedule.epochs * real / from_real))

    def passes(count: int, width: int) -> Integers:
        shuffles = [rng.permutation(count) for _ in range(steps * width // max(count, 1) + 1)]
        return np.concatenate(shuffles)[: steps * width].reshape(steps, width)

    return list(zip(passes(real, from_real), passes(remixed, from_remixed), strict=True))


def _adam(parameters: list[Tensor], weight_decay: float) -> Optimiser:
    """torch's fused Adam. Its optimiser class imports the compiler: a second and 70 MB a process."""
    means, squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
    counts = [torch.zeros(()) for _ in parameters]
    return lambda gradients, rate: adam(
        *(parameters, gradients, means, squares, [], counts),
        lr=rate,
        beta1=0.9,
        beta2=0.999,
        eps=1e-8,
        weight_decay=weight_decay,
        decoupled_weight_decay=True,
        amsgrad=False,
        maximize=False,
        fused=True,
    )


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sum in one order on every engine, and skip the slow arithmetic on numbers next to zero."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def _blank_network(architecture: Architecture) -> Network:
    return NETWORKS[architecture.network](FEATURE_SETS[architecture.features].size)


def _network(model: Model) -> Network:
    network = _blank_network(model.architecture)
    if "correction.weight" in model.weights:
        network.correction = torch.nn.Linear(*model.weights["correction.weight"].shape[::-1])
    try:
        network.load_state_dict({name: torch.tensor(x) for name, x in model.classifier.items()})
    except RuntimeError as error:
        raise FedEcgError(
            "the model's weights don't fit its network; its file is damaged"
        ) from error
    return network


def _weights(network: torch.nn.Module) -> Weights:
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}
