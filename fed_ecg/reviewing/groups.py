"""Groups of like beats: those of one shape that now have one class."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import vq

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.windows import cut, qrs_centres
from fed_ecg.recordings.recording import CLASSES, Floats, Integers

SHAPE = np.arange(-18, 46, 2)  # samples of the QRS complex and the start of the T wave
ALIKE = 0.55  # the mean distance within a shape, whose beats have a length of about 1
EXAMPLES = 600  # of ordinary beats, and again of the others, from which the shapes are found
MOST_SHAPES = MIXED = 24  # the number after the last shape is for beats that have none
FEWEST = 4  # beats in a group
BLOCK = 4000


@dataclass(frozen=True)
class Shapes:
    """Each detected beat's shape and centre. They never change, so groups keep their places."""

    times: Floats
    centres: Floats  # of the QRS complexes, in samples
    numbers: Integers

    def groups(self, times: Floats, classes: Integers) -> Integers:
        """Number the group of each beat. Added beats and those with few peers are MIXED."""
        numbers = self._of(times, self.numbers, MIXED) * len(CLASSES) + classes
        few = np.bincount(numbers)[numbers] < FEWEST
        return np.where(few, MIXED * len(CLASSES) + classes, numbers)

    def centred(self, times: Floats) -> Floats:
        """Return the samples at which beats lie on top of each other."""
        return self._of(times, self.centres, times * RATE)

    def _of(self, times: Floats, values: np.ndarray, if_added: Floats | int) -> np.ndarray:
        index = np.searchsorted(self.times, times).clip(max=len(self.times) - 1)
        return np.where(self.times[index] == times, values[index], if_added)


def find_shapes(cleaned: Floats, times: Floats) -> Shapes:
    blocks = np.array_split(np.rint(times * RATE).astype(int), len(times) // BLOCK + 1)
    centres = np.concatenate([qrs_centres(cleaned, block) for block in blocks])
    waves = cut(cleaned, centres, SHAPE)
    waves = (waves - waves.mean(axis=2, keepdims=True)).reshape(len(times), -1)
    lengths = np.linalg.norm(waves, axis=1, keepdims=True) + 1e-30
    waves /= np.sqrt(lengths) * np.sqrt(np.median(lengths))  # height counts, but less than form

    even = waves[:: len(waves) // EXAMPLES + 1]
    odd = waves[np.linalg.norm(waves - np.median(even, axis=0), axis=1) > ALIKE]
    examples = np.vstack([even, odd[:: len(odd) // EXAMPLES + 1]])
    clusters = fcluster(linkage(examples, "average"), ALIKE, "distance")
    sizes = np.bincount(clusters)
    largest = np.argsort(-sizes, kind="stable")[: min(MOST_SHAPES, max(1, (sizes > 2).sum()))]
    means = np.array([examples[clusters == number].mean(axis=0) for number in largest])
    numbers, distances = vq(waves, means)
    return Shapes(times, centres, np.where(distances < 1.5 * ALIKE, numbers, MIXED))
