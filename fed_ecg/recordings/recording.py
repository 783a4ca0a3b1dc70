"""What every reader returns: a recording, beats with their classes, and labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fed_ecg.errors import FedEcgError

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]

CLASSES = "NSVFQ"
N, S, V, F, Q = range(len(CLASSES))
NOT_A_BEAT = len(CLASSES)
FINDINGS = ("normal", "AF", "other", "noisy")  # one of them sums a recording up
UNLABELLED = -1  # in place of the class of a beat that labels leave unknown
SAME_BEAT = 0.15  # seconds within which a label and a detection are one beat, as in EC57

MIN_RATE, MAX_RATE = 100, 2000  # Hz
MAX_DAYS = 14
MIN_SECONDS = 2  # in which beats are sought
RATE_TOLERANCE = 0.02  # two statements of a rate agree if they are this close


@dataclass(frozen=True)
class Recording:
    """One or two ECG leads, the main lead first, read on demand so that days need not fit in memory.

    `read(start, stop)` returns float32 samples of shape (stop - start, leads), in any unit, with
    NaN where a sample is missing. `start` is the time of the first sample, if the file gives one.
    """

    name: str
    fs: float
    leads: tuple[str, ...]
    length: int
    read: Callable[[int, int], Floats]
    start: datetime | None = None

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

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, times=self.times[rows], classes=self.classes[rows])

    def between(self, start: float, stop: float) -> Self:
        """Return the beats from `start` up to but excluding `stop` seconds."""
        return self[(self.times >= start) & (self.times < stop)]

    def classes_at(self, times: Floats) -> Integers:
        """Return the class of the beat at each time, or NOT_A_BEAT if none is that near."""
        nearest = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)
        is_same = np.abs(self.times[nearest] - times) <= SAME_BEAT
        return np.where(is_same, self.classes[nearest], NOT_A_BEAT)


class Cover(Enum):
    """How much of a recording its labels speak of."""

    BEATS = auto()  # chosen beats, as in a review
    STRETCHES = auto()  # runs of consecutive beats
    RECORDING = auto()  # every beat is marked, so no detected one is added


class RhythmLabel(NamedTuple):
    """A stretch of "AF", "SVT", "VT", "VF", "asystole", "paced", "noise" or any "other" rhythm."""

    start_s: float
    stop_s: float
    rhythm: str


class Alarm(NamedTuple):
    """A bedside monitor's alarm, named as an episode is, and whether a person found it true."""

    time_s: float
    rhythm: str
    is_true: bool


@dataclass(frozen=True)
class Labels(Beats):
    """What a person says of a recording. What they don't cover is unknown.

    A beat of which only the time is known has the class UNLABELLED.
    """

    cover: Cover = Cover.STRETCHES
    not_beats: Floats = field(default_factory=lambda: np.empty(0))  # times of false detections
    signals: tuple[str, ...] = ()  # digests of the leads that they were made on, if known
    rhythms: tuple[RhythmLabel, ...] = ()  # ascending and disjoint
    finding: str | None = None  # one of FINDINGS
    alarm: Alarm | None = None

    @property
    def known(self) -> NDArray[np.bool_]:
        return self.classes != UNLABELLED

    def until(self, seconds: float) -> Self:
        """Return a copy that says nothing from `seconds` on, except for the times of beats."""
        classes = np.where(self.times < seconds, self.classes, UNLABELLED)
        rhythms = tuple(
            each._replace(stop_s=min(each.stop_s, seconds))
            for each in self.rhythms
            if each.start_s < seconds
        )
        return replace(self, classes=classes, rhythms=rhythms, finding=None, alarm=None)


def is_supported(fs: float) -> bool:
    """Tell whether a rate is in range, allowing for a device's clock that is slightly off."""
    return MIN_RATE * 0.99 <= fs <= MAX_RATE * 1.01


def check_rate(fs: float) -> None:
    if not is_supported(fs):
        raise FedEcgError(
            f"a sampling rate of {fs:g} Hz is outside {MIN_RATE}-{MAX_RATE} Hz;"
            " check the rate, or export the ECG at one in that range"
        )


def check_length(seconds: float) -> None:
    if seconds <= 0:
        raise FedEcgError("the recording holds no samples; export it again")
    if seconds > MAX_DAYS * 86_400:
        raise FedEcgError(
            f"the recording spans about {seconds / 86_400:.1f} days and the limit is {MAX_DAYS};"
            " check its times, or split it"
        )


def check_long_enough(seconds: float) -> None:
    if seconds < MIN_SECONDS:
        raise FedEcgError(
            f"the recording is too short: it lasts {seconds:.2f} s;"
            f" give at least {MIN_SECONDS} s, and check the sampling rate"
        )
