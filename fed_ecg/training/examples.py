"""What the training loop takes: features with their classes, of real beats or of remixes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fed_ecg.beats.features.sets import FeatureSet
from fed_ecg.recordings.recording import UNLABELLED, Beats, Floats, Integers
from fed_ecg.training.synthesis.remix import remix


@dataclass(frozen=True)
class Examples:
    features: Floats
    classes: Integers

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.features[rows], self.classes[rows])

    def labelled(self) -> Self:
        return self[self.classes != UNLABELLED]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        features, classes = zip(*((part.features, part.classes) for part in parts), strict=True)
        return cls(np.concatenate(features), np.concatenate(classes))


def remixed_examples(
    signal: Floats, beats: Beats, feature_set: FeatureSet, rng: np.random.Generator
) -> Examples:
    """Return the labelled beats of one remix of a cleaned signal."""
    signal, beats = remix(signal, beats, rng)
    return Examples(feature_set.extract(signal, beats.times), beats.classes).labelled()
