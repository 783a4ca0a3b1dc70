"""What every reader returns: a recording, and beats with their classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]

CLASSES = "NSVFQ"
N, S, V, F, Q = range(len(CLASSES))
NOT_A_BEAT = len(CLASSES)
UNLABELLED = -1  # in place of the class of a beat that labels leave unknown
SAME_BEAT = 0.15  # seconds within which a label and a detection are one beat, as in EC57


@dataclass(frozen=True)
class Recording:
    """One or two ECG leads, the main lead first, read on demand so that days need not fit in memory.

    `read(start, stop)` returns float32 samples of shape (stop - start, leads), in any unit, with
    NaN where a sample is missing.
    """

    name: str
    fs: float
    leads: tuple[str, ...]
    length: int
    read: Callable[[int, int], Floats]

    @property
    def seconds(self) -> float:
        return self.length / self.fs


@dataclass(frozen=True)
class Beats:
    """Beat times in seconds, ascending, and each beat's index into CLASSES."""

    times: Floats
    classes: Integers

    def __len__(self) -> int:
        return len(self.times)

    def between(self, start: float, stop: float) -> "Beats":
        """Return the beats from `start` up to but excluding `stop` seconds."""
        inside = (self.times >= start) & (self.times < stop)
        return Beats(self.times[inside], self.classes[inside])

    def classes_at(self, times: Floats) -> Integers:
        """Return the class of the beat at each time, or NOT_A_BEAT if none is that near."""
        nearest = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)
        is_same = np.abs(self.times[nearest] - times) <= SAME_BEAT
        return np.where(is_same, self.classes[nearest], NOT_A_BEAT)
