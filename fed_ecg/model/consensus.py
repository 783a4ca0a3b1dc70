"""Beats of one recording that look alike and are timed alike should share a class."""

import torch
from torch import Tensor

BLOCK_BEATS = 2500  # among which like beats are sought
OWN_VOTES = 6  # against at most one of each like beat
ENOUGH_BEATS = (
    300  # among fewer, an ectopic beat often has no like, so the others' votes count less
)


def with_like_beats(probabilities: Tensor, points: Tensor, count: int) -> Tensor:
    """Average each beat's probabilities with those of the `count` beats nearest to it in `points`.

    Distant ones hardly vote, so a beat that is the only one of its kind keeps its class.
    """
    blocks = len(points) // BLOCK_BEATS + 1
    pairs = zip(probabilities.tensor_split(blocks), points.tensor_split(blocks), strict=True)
    return torch.cat([_vote(*pair, count) for pair in pairs])


def _vote(probabilities: Tensor, points: Tensor, count: int) -> Tensor:
    lengths = points.square().sum(dim=1)
    partial = torch.addmm(lengths, points, points.T, alpha=-2).fill_diagonal_(torch.inf)
    nearest, others = partial.topk(min(count, len(points) - 1), largest=False)
    squared = (nearest + lengths[:, None]).clamp_min(1e-6)
    votes = torch.exp(-squared / (12 * squared[:, -1:].median()))
    votes *= min(1, len(points) / ENOUGH_BEATS)
    total = OWN_VOTES * probabilities + (votes[..., None] * probabilities[others]).sum(dim=1)
    return total / total.sum(dim=1, keepdim=True)
