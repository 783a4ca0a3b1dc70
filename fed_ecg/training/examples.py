"""A patient's beats, and the training examples that they give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fed_ecg.beats.cleaning import RATE, clean_recording
from fed_ecg.beats.detection.quality import REASONS, STATES, Stretch, lost_edges
from fed_ecg.beats.features.gaps import excess, spliced
from fed_ecg.beats.features.sets import FEATURE_SETS
from fed_ecg.cache import Arrays, cached, digest
from fed_ecg.parallel import one_blas_thread
from fed_ecg.recordings.recording import Beats, Floats, Integers, Recording, S
from fed_ecg.training.synthesis.remix import remix

UNLABELLED = -1
MOST_GUESSES = 2500  # so that a long recording doesn't crowd out the remixes


@dataclass(frozen=True)
class Examples:
    features: Floats
    classes: Integers

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.features[rows], self.classes[rows])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        features, classes = zip(*((part.features, part.classes) for part in parts), strict=True)
        return cls(np.concatenate(features), np.concatenate(classes))


@dataclass(frozen=True)
class Patient:
    """A recording with its beats. Those whose class training may not see are UNLABELLED."""

    recording: Recording
    marked: Beats
    feature_set: str
    use_cache: bool = False
    reviewed: bool = False  # whether the labels are of chosen beats, and not of whole minutes

    @cached_property
    def cleaned(self) -> Floats:
        features = FEATURE_SETS[self.feature_set]
        return clean_recording(self.recording, features.rate, features.leads)

    @cached_property
    def unreadable(self) -> list[Stretch]:
        """As `analyze` finds them, so that a model learns from the features that it will be given."""

        def compute() -> Arrays:
            from fed_ecg.beats.detection.finder import find_beats  # cached runs never import it

            is_same = FEATURE_SETS[self.feature_set].rate == RATE
            cleaned = self.cleaned if is_same else clean_recording(self.recording)
            found = find_beats(self.recording, cleaned).unreadable
            rows = [(start, stop, STATES[reason]) for start, stop, reason in found]
            return {"rows": np.reshape(np.array(rows, float), (-1, 3))}

        rows = self._kept(compute, "unreadable")["rows"].tolist()
        return [Stretch(start, stop, REASONS[int(state)]) for start, stop, state in rows]

    @cached_property
    def beats(self) -> Beats:
        """The marked beats, except those of which the signal is lost."""
        shown = lost_edges(self.unreadable).searchsorted(self.marked.times, "right") % 2 == 0
        return Beats(self.marked.times[shown], self.marked.classes[shown])

    @cached_property
    def features(self) -> Floats:
        """The features of every beat."""

        def compute() -> Arrays:
            extract = FEATURE_SETS[self.feature_set].extract
            return {"all": extract(self.cleaned, self.beats.times, self.unreadable)}

        return self._kept(compute, "features")["all"]

    @cached_property
    def examples(self) -> Examples:
        """The labelled beats."""
        return Examples(self.features, self.beats.classes)[self.beats.classes != UNLABELLED]

    def practice(self, remixes: int, seed: int, guesses: Integers | None = None) -> Examples:
        """Return what training mixes in with the labelled beats.

        That is remixes of the labelled minutes and, given a model's `guesses` at the classes of
        all beats, those beats and as many remixes of the whole recording.
        """
        if not remixes or self.reviewed or not len(self.examples):  # it needs consecutive labels
            return self.examples[np.arange(0)]

        def compute() -> Arrays:
            times, classes = self.beats.times, self.beats.classes
            signal, moved = spliced(self.cleaned, RATE, times, excess(times, self.unreadable))
            first, last = np.flatnonzero(classes != UNLABELLED)[[0, -1]]
            beats = Beats(moved[first : last + 1], classes[first : last + 1])
            rng = np.random.default_rng([seed, len(beats), int(1000 * times[last])])
            parts = [self._remixed(signal, beats, rng) for _ in range(remixes)]
            if guesses is not None:
                parts += [self._remixed(signal, Beats(moved, guesses), rng) for _ in range(remixes)]
                parts += [
                    Examples(self.features, guesses)[rng.permutation(len(guesses))[:MOST_GUESSES]]
                ]
            return vars(Examples.joined([part[part.classes != UNLABELLED] for part in parts]))

        return Examples(
            **self._kept(compute, "practice", self.beats.classes, remixes, seed, guesses)
        )

    def _remixed(self, signal: Floats, beats: Beats, rng: np.random.Generator) -> Examples:
        signal, beats = remix(signal, beats, rng)
        if (
            np.mean(beats.classes == S) > 0.8
        ):  # with no slower beats, it passes for sinus tachycardia
            beats.classes[beats.classes == S] = UNLABELLED
        return Examples(FEATURE_SETS[self.feature_set].extract(signal, beats.times), beats.classes)

    def _kept(self, compute: Callable[[], Arrays], *inputs: object) -> Arrays:
        compute = one_blas_thread()(compute)
        return cached(compute, self.fingerprint, *inputs) if self.use_cache else compute()

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that the features depend on."""
        recording, block = self.recording, 2**20
        starts = range(0, recording.length, block)
        blocks = (digest(recording.read(i, min(i + block, recording.length))) for i in starts)
        return digest(self.feature_set, recording.fs, self.marked.times, *blocks)
