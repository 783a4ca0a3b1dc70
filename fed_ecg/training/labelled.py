"""An open recording with its labels, and the classifier's examples that it gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import REASONS, STATES, Stretch, lost_edges
from fed_ecg.beats.features.gaps import excess, spliced
from fed_ecg.beats.features.sets import FEATURE_SETS
from fed_ecg.beats.prepare import Prepared, prepare
from fed_ecg.cache import Arrays, cached, digest
from fed_ecg.parallel import one_blas_thread
from fed_ecg.recordings.fingerprints import block_digests
from fed_ecg.recordings.recording import (
    UNLABELLED,
    Beats,
    Cover,
    Floats,
    Integers,
    Labels,
    Recording,
)
from fed_ecg.training.examples import Examples, remixed_examples
from fed_ecg.training.labelling import every_beat

MOST_GUESSES = 2500  # so that a long recording doesn't crowd out the remixes


@dataclass(frozen=True)
class LabelledRecording:
    """It is prepared once at most, and not at all if the cache serves."""

    recording: Recording
    labels: Labels  # only those that training may see
    feature_set: str
    use_cache: bool = False

    @cached_property
    def beats(self) -> Labels:
        """The labelled beats and all others, except those of which the signal is lost."""
        beats, edges = self._every_beat, lost_edges(self._found[1])
        return beats[edges.searchsorted(beats.times, "right") % 2 == 0]

    @cached_property
    def features(self) -> Floats:
        """One row for each of `beats`."""
        times = self.beats.times
        return self._kept(lambda: {"all": self._prepared.features(times)}, "features", times)["all"]

    @property
    def prepared(self) -> Prepared:
        """The recording as `analyze` prepares it, but with `beats` in place of the detected ones."""
        return replace(self._prepared, times=self.beats.times)

    @property
    def detected(self) -> Prepared:
        """The same with the detector's beats, unless the labels left it nothing to add."""
        return self._prepared

    def examples(self, classes: Integers | None = None) -> Examples:
        """Return the labelled beats. `classes` of all `beats` take the place of the labels'."""
        return Examples(
            self.features, self.beats.classes if classes is None else classes
        ).labelled()

    def remixed(self, classes: Integers, remixes: int, rng: np.random.Generator) -> list[Examples]:
        """Return remixes of the stretch from the first to the last of `beats` that has a class."""
        signal, moved = self._spliced
        first, last = np.flatnonzero(classes != UNLABELLED)[[0, -1]]
        beats, feature_set = Beats(moved, classes)[first : last + 1], self._prepared.feature_set
        return [remixed_examples(signal, beats, feature_set, rng) for _ in range(remixes)]

    def practice(
        self,
        remixes: int,
        seed: int,
        guesses: Integers | None = None,
        classes: Integers | None = None,
    ) -> Examples:
        """Return what training mixes in with the `examples` of `classes`.

        That is remixes of the labelled minutes and, given a model's `guesses` at the classes of
        all beats, those beats and as many remixes of the whole recording.
        """
        times, known = self.beats.times, self.beats.classes if classes is None else classes
        labelled = np.flatnonzero(known != UNLABELLED)
        # A remix needs consecutive labels.
        sources = [known] * (self.beats.cover is not Cover.BEATS)
        sources += [] if guesses is None else [guesses]
        if not (remixes and sources and len(labelled)):
            return self.examples(known)[np.arange(0)]

        def compute() -> Arrays:
            first, last = labelled[[0, -1]]
            rng = np.random.default_rng([seed, last + 1 - first, int(1000 * times[last])])
            parts = [part for each in sources for part in self.remixed(each, remixes, rng)]
            if guesses is not None:
                rows = rng.permutation(len(guesses))[:MOST_GUESSES]
                parts.append(Examples(self.features, guesses)[rows].labelled())
            return vars(Examples.joined(parts))

        return Examples(**self._kept(compute, "practice", times, known, remixes, seed, guesses))

    @cached_property
    def _spliced(self) -> tuple[Floats, Floats]:
        """The signal without its unreadable time, and the times of `beats` in that."""
        prepared, times = self._prepared, self.beats.times
        return spliced(prepared.signal, RATE, times, excess(times, prepared.unreadable))

    @cached_property
    def digest(self) -> str:
        """Identifies all that the features depend on."""
        return digest(self.feature_set, self.recording.fs, self._every_beat.times, self.samples)

    @property
    def labels_digest(self) -> str:
        """Identifies `beats`. Checkpoints store it."""
        return digest(self.beats.times, self.beats.classes, self.beats.cover is Cover.BEATS)

    @cached_property
    def _prepared(self) -> Prepared:
        return prepare(self.recording, FEATURE_SETS[self.feature_set], self._marked)

    @property
    def _marked(self) -> Floats | None:
        """The times of all beats, if the labels give them."""
        return self.labels.times if self.labels.cover is Cover.RECORDING else None

    @cached_property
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

    @cached_property
    def _every_beat(self) -> Labels:
        if self.labels.cover is Cover.RECORDING:
            return self.labels
        return every_beat(self.recording, self.labels, self._found[0])

    @cached_property
    def samples(self) -> str:
        """Identifies the signal."""
        return digest(block_digests(self.recording))

    def _kept(self, compute: Callable[[], Arrays], *inputs: object) -> Arrays:
        compute = one_blas_thread()(compute)
        if not self.use_cache:
            return compute()
        return cached(compute, self.feature_set, self.recording.fs, self.samples, *inputs)
