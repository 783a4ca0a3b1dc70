"""From a recording to all that a model is given. Training, analysis and review all start here."""

from collections.abc import Iterator
from dataclasses import dataclass

from fed_ecg.beats.cleaning import RATE, clean_recording
from fed_ecg.beats.detection.finder import find_beats
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.features.sets import FeatureSet
from fed_ecg.recordings.recording import Floats, Recording


@dataclass(frozen=True)
class Prepared:
    """A recording's cleaned signal, its beats, and the stretches where none could be read."""

    signal: Floats  # (samples, leads) at RATE, in an arbitrary unit
    times: Floats  # of the detected beats, in seconds
    unreadable: list[Stretch]  # ascending and disjoint
    feature_set: FeatureSet
    feature_signal: Floats  # at the feature set's rate; mostly `signal` itself

    def features(self, times: Floats | None = None) -> Floats:
        """Return (beats, features) of the detected beats, or of those at other times."""
        times = self.times if times is None else times
        return self.feature_set.extract(self.feature_signal, times, self.unreadable)

    def feature_blocks(self, times: Floats) -> Iterator[Floats]:
        return self.feature_set.blocks(self.feature_signal, times, self.unreadable)


def prepare(recording: Recording, feature_set: FeatureSet) -> Prepared:
    """Clean a recording of any length, and find its beats and its unreadable time."""
    signal = clean_recording(recording)
    found, rate = find_beats(recording, signal), feature_set.rate
    own = signal if rate == RATE else clean_recording(recording, rate, feature_set.leads)
    return Prepared(signal, found.times, found.unreadable, feature_set, own)
