"""Networks. Each is a base B, which can be shared, and a personal classifier P, the head."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from fed_ecg.beats.features.rhythm import COLUMNS as RHYTHM_COLUMNS
from fed_ecg.beats.features.shape import LEAD_SIZE
from fed_ecg.recordings.recording import CLASSES


class Network(nn.Module):
    """Features in, (beats, members, classes) logits out. Members train apart and vote together."""

    def __init__(self, base: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.base, self.head = base, head
        self.correction: nn.Linear | None = None  # what a review taught; see correction.py

    def forward(self, features: Tensor, with_embedding: bool = False) -> Any:
        embedding = self.base(features)
        logits = self.head(embedding).reshape(features.shape[0], -1, len(CLASSES))
        if self.correction is not None:
            logits = (
                logits + self.correction(torch.cat([features, embedding.flatten(1)], 1))[:, None]
            )
        return (logits, embedding) if with_embedding else logits


class EnsembleLayer(nn.Module):
    """A dense layer for each member of an ensemble, from and to (beats, members, width)."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        by_member = inputs.transpose(0, 1).expand(len(self.weight), -1, -1)
        return torch.baddbmm(self.bias, by_member, self.weight).transpose(0, 1)


class LeadwiseBase(nn.Module):
    """Reads each lead with the same layers, so that their order and number don't matter."""

    def __init__(self, size: int, members: int, width: int) -> None:
        super().__init__()
        self.lead = _layers(LEAD_SIZE, width, width // 2, members=members)
        self.rhythm = _layers(size - 2 * LEAD_SIZE, width // 2, members=members)
        self.joint = _layers(3 * width // 2, width, members=members)

    def forward(self, features: Tensor) -> Tensor:
        main, second, rhythm = features[:, None].split(
            [LEAD_SIZE, LEAD_SIZE, len(RHYTHM_COLUMNS)], 2
        )
        second = torch.where(second[..., -1:] > 0, second, main)  # a lone lead stands for both
        main, second = self.lead(torch.cat([main, second])).unflatten(0, (2, -1))
        return self.joint(torch.cat([main + second, (main - second).abs(), self.rhythm(rhythm)], 2))


def _layers(*widths: int, members: int | None = None) -> nn.Sequential:
    """Return dense layers, each with its activation."""
    layers = (
        EnsembleLayer(members, *pair) if members else nn.Linear(*pair) for pair in pairwise(widths)
    )
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


def _head(*widths: int, members: int | None = None) -> nn.Module:
    return _layers(*widths, len(CLASSES), members=members)[:-1]  # the last layer is linear


NETWORKS: dict[str, Callable[[int], Network]] = {  # each is built from the number of features
    "dense": lambda size: Network(_layers(size, 256, 128, 64), _head(64, 32, 16)),
    "leadwise": lambda size: Network(LeadwiseBase(size, 3, 64), _head(64, 32, members=3)),
}
