"""What the analysis of one recording yields."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fed_ecg.analysis.episodes import Episodes
from fed_ecg.analysis.rules import find_episodes
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.recordings.recording import Beats, Floats

STRIP_SECONDS = 62  # up to which a recording is judged as a whole, as a watch's is
FEWEST_BEATS = 4  # from which a rhythm can be told
MOSTLY = 0.5  # of a recording; if more is unreadable, it is noisy
HARMLESS = {"S couplet", "V couplet"}  # episodes that leave a normal recording normal


@dataclass(frozen=True)
class Analysis:
    """A recording's beats with their classes, and the stretches where none could be read.

    `analyze` and `review` return one, and `write_outputs` takes it. All times are seconds from the
    recording's start.

    Attributes
    ----------
    name : str
        The recording's name, which its outputs take. That of an array is "recording".
    fs : float
        The input's own sampling rate, in Hz.
    leads : tuple of str
        The names of the one or two leads that were read, the main lead first.
    signal : ndarray of shape (samples, leads)
        The cleaned leads at 180 Hz, in an arbitrary unit. A long recording's are mapped from a
        temporary file, so take the slices that you need.
    beats : Beats
        `beats.times`, ascending, and `beats.classes`, which are indices into "NSVFQ".
    probabilities : ndarray of shape (beats, 5)
        The model's probability of each class. A rule or a person may have overruled the likeliest.
    unreadable : list of Stretch
        Ascending and disjoint, each with `start`, `stop` and a `reason`: "flat", "missing",
        "clipped" or "noisy".
    model_name : str
        What the report calls the model.
    reviewed : ndarray of bool, or None
        After a review, whether a person gave each beat's class.
    origin : tuple of str
        Digests of the input's leads, by which outputs know their recording.
    named : list of Episode
        The episodes of "AF", "VF", "VT" and "paced" that the rhythm network named, ascending.
    impression : str
        The rhythm network's word for the whole recording: "normal", "AF", "other" or "noisy".
    start : datetime or None
        When the recording began, if its file says so.
    seconds : float
        The recording's length.
    episodes : list of Episode
        The named episodes and those that rules find in the beats, in order of start, each with
        `rhythm`, `start_s`, `stop_s`, `beats` and `at_least`.
    finding : str
        The recording in a word: "normal", "AF", "other" or "noisy".
    """

    name: str
    fs: float
    leads: tuple[str, ...]
    signal: Floats
    beats: Beats
    probabilities: Floats
    unreadable: list[Stretch]
    model_name: str
    reviewed: NDArray[np.bool_] | None = None
    origin: tuple[str, ...] = ()
    named: Episodes = field(default_factory=list)
    impression: str = "other"
    start: datetime | None = None

    @property
    def seconds(self) -> float:
        return len(self.signal) / RATE

    @cached_property
    def episodes(self) -> Episodes:
        return find_episodes(self.beats, self.unreadable, self.seconds, self.named)

    @property
    def finding(self) -> str:
        rhythms = {episode.rhythm for episode in self.episodes}
        if "AF" in rhythms:
            return "AF"
        lost = sum(stretch.stop - stretch.start for stretch in self.unreadable)
        is_noisy = self.impression == "noisy" and self.seconds <= STRIP_SECONDS
        if is_noisy or len(self.beats) < FEWEST_BEATS or lost > MOSTLY * self.seconds:
            stopped = "asystole" in rhythms and len(self.beats) >= FEWEST_BEATS
            return "other" if stopped or rhythms & {"VF", "VT"} else "noisy"
        return "normal" if self.impression == "normal" and rhythms <= HARMLESS else "other"
