"""Stretches of a recording that cannot be read."""

from typing import Literal, NamedTuple

Reason = Literal["flat", "missing", "clipped", "noisy"]


class Stretch(NamedTuple):
    """An unreadable part of a recording, in seconds from its start."""

    start: float
    stop: float
    reason: Reason
