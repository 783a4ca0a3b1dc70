"""From a signal to all that a model is given: for training, analysis, review and monitoring."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fed_ecg.beats.cleaning import RATE, clean_recording
from fed_ecg.beats.detection.finder import Found, find_beats, is_unbroken
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.features.sets import FeatureSet
from fed_ecg.beats.storage import in_memory
from fed_ecg.recordings.recording import Floats, Recording


@dataclass(frozen=True)
class Prepared:
    """A cleaned signal, its beats, and the stretches where none could be read."""

    signal: Floats  # (samples, leads) at RATE, in an arbitrary unit
    times: Floats  # of the detected beats, in seconds
    unreadable: list[Stretch]  # ascending and disjoint
    feature_set: FeatureSet
    feature_signal: Floats  # at the feature set's rate; mostly `signal` itself

    def features(self, times: Floats | None = None) -> Floats:
        """Return (beats, features) of the detected beats, or of those at other times."""
        times = self.times if times is None else times
        return self.feature_set.extract(self.feature_signal, times, self.unreadable)

    def map_features[Result](
        self, function: Callable[[Floats], Result], times: Floats
    ) -> Iterator[Result]:
        """Yield a function of the features of each block of beats. A day's fill hundreds of MB."""
        return self.feature_set.map_blocks(function, self.feature_signal, times, self.unreadable)


def prepare(
    recording: Recording, feature_set: FeatureSet, marked: Floats | None = None
) -> Prepared:
    """Clean a recording of any length, and find its beats and its unreadable time.

    Where a person has `marked` every beat, and nothing can have been lost between them, the
    detector has nothing to add, and those are the beats.
    """
    recording = in_memory(recording)
    signal, rate = clean_recording(recording), feature_set.rate
    if marked is not None and is_unbroken(recording, marked):
        found = Found(marked, [])
    else:
        found = find_beats(recording, signal)
    own = signal if rate == RATE else clean_recording(recording, rate, feature_set.leads)
    return Prepared(signal, found.times, found.unreadable, feature_set, own)
