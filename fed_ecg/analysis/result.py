"""What the analysis of one recording yields."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fed_ecg.analysis.events import Event, find_events
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.recordings.recording import Beats, Floats


@dataclass(frozen=True)
class Analysis:
    """A recording's beats with their classes, and the stretches where none could be read."""

    name: str
    fs: float  # the input's own rate
    leads: tuple[str, ...]
    signal: Floats  # cleaned, (samples, leads) at RATE, in an arbitrary unit
    beats: Beats
    probabilities: Floats  # (beats, classes)
    unreadable: list[Stretch]  # ascending and disjoint
    model_name: str
    reviewed: NDArray[np.bool_] | None = None  # for each beat, whether a person gave its class
    origin: tuple[str, ...] = ()  # `signal_digests`, by which outputs know their recording

    @property
    def seconds(self) -> float:
        return len(self.signal) / RATE

    @cached_property
    def events(self) -> list[Event]:
        """Pauses and patterns of ectopic beats, in order of time."""
        return find_events(self.beats, self.unreadable, self.seconds)
