"""Recordings with their labels, as a client holds them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from fed_ecg.cache import digest
from fed_ecg.config import CLASSIFIER
from fed_ecg.parallel import in_threads
from fed_ecg.recordings.folders import Filed
from fed_ecg.recordings.recording import Labels
from fed_ecg.training.examples import Examples
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.labelling import set_aside
from fed_ecg.training.lessons import Lessons, Recipe, labels_digest, lessons_of
from fed_ecg.training.rhythms.pools import Pools

HELD_OUT, FEWEST_TO_HOLD_OUT = 10, 5  # one in so many recordings, of a cohort of at least so many
MOST_DRAWN = 200_000  # of the classifier's examples, for one spell of training


@dataclass(frozen=True)
class Cohort:
    """What a model learns from. A hospital holds one, and a patient's device a cohort of one.

    Its recordings are ordered by their signals, so that their names decide nothing.
    """

    taught: Sequence[Lessons]
    held_out: Sequence[Lessons] = ()  # that no shared model learns from, to check models by
    unlabelled: Sequence[Lessons] = ()
    patient: LabelledRecording | None = None  # the only one, to whom a model may be fitted
    replay: Pools = field(default_factory=dict)  # public examples that a pool of cohorts takes in

    @classmethod
    def of_patient(cls, patient: LabelledRecording, recipe: Recipe) -> Self:
        """Hold one recording. If the config guards, a fifth of its labels are held out."""
        config, beats = recipe.config, patient.beats
        taught, held_out = set_aside(beats) if config.guards else (beats, beats.until(0))

        def lessons(part: Labels, to_check_by: bool) -> list[Lessons]:
            if to_check_by and not part.known.any():
                return []
            key = patient.digest, labels_digest(part)
            made = lessons_of(
                key, patient.recording.name, lambda: (patient, part), recipe, to_check_by
            )
            return [made] if made else []

        return cls(lessons(taught, False), lessons(held_out, True), (), patient)

    @classmethod
    def of_files(
        cls,
        files: Iterable[Filed],
        recipe: Recipe,
        fs: float | None = None,
        lead: str | None = None,
    ) -> Self:
        """Hold any number of recordings, and prepare those that are new or have changed."""

        def lessons(file: Filed) -> Lessons | None:
            def open_it() -> tuple[LabelledRecording, None]:
                features = recipe.config.architecture.features
                return LabelledRecording(*file.open(fs, lead), features), None

            return lessons_of((file.stamp, fs, lead), str(file.path), open_it, recipe)

        every = sorted(filter(None, in_threads(lessons, files)), key=_contents)
        labelled = [each for each in every if each.is_labelled]
        # The signal decides, so that a recording and its copies stay held out as the cohort grows.
        holds_out = recipe.config.guards and not recipe.is_public
        held_out = [each for each in labelled if int(each.facts.signal, 16) % HELD_OUT == 0]
        if not holds_out or len(labelled) - len(held_out) < FEWEST_TO_HOLD_OUT - 1:
            held_out = []
        taught = [each for each in labelled if each not in held_out]
        return cls(taught, held_out, [each for each in every if not each.is_labelled])

    def evidence(self, network: str) -> float:
        """Count what a network can learn here, in recordings that count in full."""
        return sum(each.facts.evidence.get(network, 0) for each in self.taught)

    def examples(self, most: int, rng: np.random.Generator) -> tuple[Examples, Examples]:
        """Draw labelled beats, at most `most` of a recording, and the practice to mix in."""
        having = [each for each in self.taught if each.facts.evidence[CLASSIFIER]]
        real, practice, count = [], [], 0
        for index in rng.permutation(len(having)):
            beats = having[index].examples("real")
            real.append(beats if len(beats) <= most else beats[rng.permutation(len(beats))[:most]])
            practice.append(having[index].examples("practice"))
            if (count := count + len(real[-1]) + len(practice[-1])) > MOST_DRAWN:
                break
        return Examples.joined(real), Examples.joined(practice)

    @cached_property
    def pools(self) -> Pools:
        """The rhythm network's examples."""
        return self.pools_of(True, False)

    def pools_of(self, *real: bool) -> Pools:
        """Return those that are the recordings as they are, or their variations, or both."""
        pools = {pool: list(examples) for pool, examples in self.replay.items()}
        for each in self.taught:
            for pool, example in (x for kind in real for x in each.rhythm_examples(kind)):
                pools.setdefault(pool, []).append(example)
        return pools

    def labels_digest(self) -> str:
        """Identify the labelled recordings and their labels."""
        if patient := self.patient:
            return patient.labels_digest
        return digest(*map(_contents, (*self.taught, *self.held_out)))


def _contents(each: Lessons) -> tuple[str, str]:
    return each.facts.signal, each.facts.labels
