"""Networks. Each is a base B, which can be shared, and a personal classifier P, the head."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from fed_ecg.beats.shape import LEAD_SIZE
from fed_ecg.recordings.recording import CLASSES


class Network(nn.Module):
    """Features in, one logit for each class out."""

    def __init__(self, base: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.base, self.head = base, head
        self.correction: nn.Linear | None = None  # what a review taught; see correction.py

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features, self.base(features))

    def logits(self, features: Tensor, embedding: Tensor) -> Tensor:
        if self.correction is None:
            return self.head(embedding)
        return self.head(embedding) + self.correction(torch.cat([features, embedding], dim=1))


class LeadwiseBase(nn.Module):
    """Reads each lead with the same layers, so that their order and number don't matter."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.lead = _layers(LEAD_SIZE, width, width // 2)
        self.rhythm = _layers(size - 2 * LEAD_SIZE, width // 2)
        self.joint = _layers(3 * width // 2, width)

    def forward(self, features: Tensor) -> Tensor:
        leads = features[:, : 2 * LEAD_SIZE].unflatten(1, (2, LEAD_SIZE))
        main, second = self.lead(leads).unbind(1)
        second = torch.lerp(main, second, leads[:, 1, -1:])  # 0 where there is no second lead
        rhythm = self.rhythm(features[:, 2 * LEAD_SIZE :])
        return self.joint(torch.cat([main + second, (main - second).abs(), rhythm], dim=1))


def _layers(*widths: int) -> nn.Sequential:
    """Return dense layers, each with its activation."""
    pairs = pairwise(widths)
    return nn.Sequential(*(part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU(True))))


def _head(*widths: int) -> nn.Sequential:
    return _layers(*widths).append(nn.Linear(widths[-1], len(CLASSES)))


NETWORKS: dict[str, Callable[[int], Network]] = {  # each is built from the number of features
    "dense": lambda size: Network(_layers(size, 256, 128, 64), _head(64, 32, 16)),
    "leadwise": lambda size: Network(LeadwiseBase(size, 128), _head(128, 48)),
}
