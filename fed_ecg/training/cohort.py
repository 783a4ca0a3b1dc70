"""Recordings with their labels, and the training examples that they give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import REASONS, STATES, Stretch, lost_edges
from fed_ecg.beats.features.gaps import excess, spliced
from fed_ecg.beats.features.sets import FEATURE_SETS
from fed_ecg.beats.prepare import Prepared, prepare
from fed_ecg.cache import Arrays, cached, digest
from fed_ecg.parallel import computed_once, in_threads, one_blas_thread
from fed_ecg.recordings.fingerprints import block_digests
from fed_ecg.recordings.recording import Beats, Cover, Floats, Integers, Labels, Recording
from fed_ecg.training.examples import Examples, remixed_examples
from fed_ecg.training.labelling import every_beat

MOST_GUESSES = 2500  # so that a long recording doesn't crowd out the remixes


@dataclass(frozen=True)
class LabelledRecording:
    """One recording of a cohort. It is prepared once at most, and not at all if the cache serves."""

    recording: Recording
    labels: Labels  # only those that training may see
    feature_set: str
    use_cache: bool = False

    @computed_once
    def beats(self) -> Labels:
        """The labelled beats and all others, except those of which the signal is lost."""
        beats, edges = self._every_beat, lost_edges(self._found[1])
        return beats[edges.searchsorted(beats.times, "right") % 2 == 0]

    @computed_once
    def features(self) -> Floats:
        """One row for each of `beats`."""
        times = self.beats.times
        return self._kept(lambda: {"all": self._prepared.features(times)}, "features", times)["all"]

    @property
    def prepared(self) -> Prepared:
        """The recording as `analyze` prepares it, but with `beats` in place of the detected ones."""
        return replace(self._prepared, times=self.beats.times)

    @computed_once
    def examples(self) -> Examples:
        return Examples(self.features, self.beats.classes).labelled()

    def practice(self, remixes: int, seed: int, guesses: Integers | None = None) -> Examples:
        """Return what training mixes in with the labelled beats.

        That is remixes of the labelled minutes and, given a model's `guesses` at the classes of
        all beats, those beats and as many remixes of the whole recording.
        """
        times, classes = self.beats.times, self.beats.classes
        if not remixes or self.beats.cover is Cover.BEATS or not len(self.examples):
            return self.examples[np.arange(0)]  # a remix needs consecutive labels

        def compute() -> Arrays:
            prepared = self._prepared
            signal, moved = spliced(
                prepared.signal, RATE, times, excess(times, prepared.unreadable)
            )
            first, last = np.flatnonzero(self.beats.known)[[0, -1]]
            labelled = Beats(moved, classes)[first : last + 1]
            rng = np.random.default_rng([seed, len(labelled), int(1000 * times[last])])
            sources = [labelled] if guesses is None else [labelled, Beats(moved, guesses)]
            parts = [
                remixed_examples(signal, beats, prepared.feature_set, rng)
                for beats in sources
                for _ in range(remixes)
            ]
            if guesses is not None:
                rows = rng.permutation(len(guesses))[:MOST_GUESSES]
                parts.append(Examples(self.features, guesses)[rows].labelled())
            return vars(Examples.joined(parts))

        return Examples(**self._kept(compute, "practice", times, classes, remixes, seed, guesses))

    @computed_once
    def digest(self) -> str:
        """Identifies all that the features depend on."""
        return digest(self.feature_set, self.recording.fs, self._every_beat.times, self._samples)

    @computed_once
    def _prepared(self) -> Prepared:
        return prepare(self.recording, FEATURE_SETS[self.feature_set], self._marked)

    @property
    def _marked(self) -> Floats | None:
        """The times of all beats, if the labels give them."""
        return self.labels.times if self.labels.cover is Cover.RECORDING else None

    @computed_once
    def _found(self) -> tuple[Floats, list[Stretch]]:
        """The detected beats and the unreadable time."""

        def compute() -> Arrays:
            rows = [(start, stop, STATES[why]) for start, stop, why in self._prepared.unreadable]
            return {"times": self._prepared.times, "rows": np.array(rows, float).reshape(-1, 3)}

        found = self._kept(compute, "found", self._marked)
        rows = found["rows"].tolist()
        return found["times"], [
            Stretch(start, stop, REASONS[int(why)]) for start, stop, why in rows
        ]

    @computed_once
    def _every_beat(self) -> Labels:
        if self.labels.cover is Cover.RECORDING:
            return self.labels
        return every_beat(self.recording, self.labels, self._found[0])

    @computed_once
    def _samples(self) -> str:
        return digest(block_digests(self.recording))

    def _kept(self, compute: Callable[[], Arrays], *inputs: object) -> Arrays:
        compute = one_blas_thread()(compute)
        if not self.use_cache:
            return compute()
        return cached(compute, self.feature_set, self.recording.fs, self._samples, *inputs)


@dataclass(frozen=True)
class Cohort:
    """What a model learns from. A client holds one, and a patient's device a cohort of one.

    An array with a row for each beat runs through the recordings in their order.
    """

    recordings: Sequence[LabelledRecording]

    @classmethod
    def of_one(
        cls, recording: Recording, labels: Labels, feature_set: str, use_cache: bool = False
    ) -> Self:
        return cls([LabelledRecording(recording, labels, feature_set, use_cache)])

    def __iter__(self) -> Iterator[LabelledRecording]:
        return iter(self.recordings)

    @property
    def classes(self) -> Integers:
        return np.concatenate([each.beats.classes for each in self])

    @property
    def features(self) -> Floats:
        return np.concatenate([each.features for each in self])

    @property
    def examples(self) -> Examples:
        return Examples.joined([each.examples for each in self])

    @property
    def labelled_beats(self) -> int:
        return sum(int(each.beats.known.sum()) for each in self)

    @property
    def has_stretches(self) -> bool:
        """Whether any labels cover consecutive beats, and not just chosen ones."""
        return any(each.beats.cover is not Cover.BEATS for each in self)

    def practice(self, remixes: int, seed: int, guesses: Integers | None = None) -> Examples:
        """Join `LabelledRecording.practice` of every recording."""
        own: Sequence[Integers | None] = [None] * len(self.recordings)
        if guesses is not None:
            own = np.split(guesses, np.cumsum([len(each.beats) for each in self])[:-1])
        jobs = zip(self, own, strict=True)
        return Examples.joined(in_threads(lambda job: job[0].practice(remixes, seed, job[1]), jobs))

    def labels_digest(self) -> str:
        """Identify the beats and their labels."""
        beats = [each.beats for each in self]
        return digest(*(x for b in beats for x in (b.times, b.classes, b.cover is Cover.BEATS)))
