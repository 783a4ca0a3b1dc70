"""The state of a review: the labels so far, and what the model makes of every beat in their light."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax

from fed_ecg.analysis.result import Analysis
from fed_ecg.analysis.ventricular import outside
from fed_ecg.beats.prepare import prepare
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import embed
from fed_ecg.recordings.fingerprints import signal_digests
from fed_ecg.recordings.recording import NOT_A_BEAT, UNLABELLED, Beats, Floats, Recording
from fed_ecg.recordings.saved_labels import LABELS, Label, SavedLabels, Step
from fed_ecg.reviewing.descriptions import Descriptions
from fed_ecg.reviewing.questions import best_question
from fed_ecg.reviewing.rulings import Reading, Ruling, episodes_of, overruled
from fed_ecg.training.correction import fit_correction
from fed_ecg.training.labelling import is_near, with_detected

RECENT = 10  # answers by which a review is judged to have settled
SETTLED_SHARE = 0.002  # of the beats, which those answers together may have changed


class Session:
    """Everything follows from the steps, so an undo or a restart leads to the same state.

    `times`, `given`, `classes` and `logits` have a row for each beat. A detection within VF is none,
    unless it is labelled. Without `rhythms` the classifier alone asks and calls, which is all that
    a simulation of a model with no rhythm network may use.
    """

    def __init__(
        self,
        recording: Recording,
        model: Model,
        saved: SavedLabels | None = None,
        save: Callable[[SavedLabels], None] = lambda _: None,
        rhythms: bool = True,
    ) -> None:
        self.recording, self.start, self._save = recording, model, save
        self.saved = saved or SavedLabels(signals=signal_digests(recording))
        self.prepared = prepare(recording, model.features)
        self._with_rhythms = rhythms
        self._check_beats()
        self._beats = Descriptions.of(self.prepared.times, self._describe)
        self._detected_logits = self._beats.logits
        self._rulings: dict[bool, list[Ruling]] = {
            False: [],
            True: [],
        }  # by whether it is corrected
        if rhythms:
            self._rulings[False] = self._reading.rulings(self._reading.probabilities.argmax(axis=1))
            self._rulings[True] = self._reading.rulings(self._detected_logits.argmax(axis=1))
        self._learn(self.saved, exact=True)

    def answer(self, label: Label, times: Sequence[float]) -> None:
        """Label some beats, learn from it, and save. A time where no beat is adds one."""
        step = Step(label=label, times=list(times))
        self._go_to([*self.saved.steps, step], step)

    def undo(self) -> Step | None:
        """Take back the last step, and return it."""
        last = self.saved.steps[-1] if self.saved.steps else None
        self._go_to(self.saved.steps[:-1])
        return last

    @cached_property
    def question(self) -> float | None:
        """The time of the beat that is most worth a label, or None if none is left."""
        skipped = [time for step in self.saved.steps if step.label == "skip" for time in step.times]
        times = self._beats.times
        unasked = self._is_beat & (self._given == UNLABELLED) & ~is_near(times, np.sort(skipped))
        futile = np.flatnonzero(
            is_near(self.prepared.times, np.union1d(skipped, self.labels.not_beats))
        )
        futile_inputs = self._beats.detected[futile[:: len(futile) // 200 + 1]]
        index = best_question(self._correction, self._beats, self._logits, unasked, futile_inputs)
        return None if index is None else float(times[index])

    def probabilities(self, beats: slice | int = slice(None)) -> Floats:
        """Return those of the model that `result` gives. Before any label, they are `analyze`'s."""
        if self._is_corrected or not self._with_rhythms:
            return softmax(self.logits[beats] / self.start.architecture.temperature, axis=-1)
        return self._uncorrected(self.times[beats])

    @property
    def changes(self) -> list[int]:
        """For each label, how many other beats it changed."""
        return [step.changed for step in self.saved.steps if step.label != "skip"]

    @property
    def settled(self) -> bool:
        recent = self.changes[-RECENT:]
        return len(recent) == RECENT and sum(recent) <= SETTLED_SHARE * len(self.times)

    def result(self, model_name: str) -> tuple[Analysis, Model]:
        """Return the personal model, and the analysis that it gives with the labels on top."""
        self._learn(self.saved, exact=True)
        if self._is_corrected:  # other calls give the rules other beats to overrule
            logits = self._detected_logits + self._correction(self._beats.detected)
            self._rule(self._reading.rulings(logits.argmax(axis=1)))
        analysis = Analysis(
            name=self.recording.name,
            fs=self.recording.fs,
            leads=self.recording.leads,
            signal=self.prepared.signal,
            beats=Beats(self.times, self.classes),
            probabilities=self.probabilities(),
            unreadable=self.unreadable,
            named=self.episodes,
            impression=self._reading.impression,
            model_name=model_name,
            reviewed=self.given != UNLABELLED,
            origin=signal_digests(self.recording),
            start=self.recording.start,
        )
        count = int((self.given != UNLABELLED).sum())
        return analysis, self._correction.added_to(self.start, count) if count else self.start

    def _go_to(self, steps: list[Step], new: Step | None = None) -> None:
        saved = self.saved.model_copy(update={"steps": steps})
        times, classes = self.times, self.classes
        try:
            self._learn(saved)
            if new:
                _, old, kept = np.intersect1d(times, self.times, True, return_indices=True)
                free = self.given[kept] == UNLABELLED
                new.changed = int((classes[old] != self.classes[kept])[free].sum())
            self._save(saved)
        except BaseException:  # never show a label that isn't on disk
            self._learn(self.saved)
            raise
        self.saved = saved

    def _learn(self, saved: SavedLabels, exact: bool = False) -> None:
        self.labels = saved.beats()
        beats = with_detected(self.prepared.times, self.labels)
        _check_enough(len(beats))
        self._beats, self._given = self._beats.moved_to(beats.times, exact), beats.classes
        self._correction = fit_correction(self.start, self._beats, self._beats.logits, self._given)
        self._logits = self._beats.logits + self._beats.mapped(self._correction)
        self._rule(self._rulings[self._is_corrected])

    def _rule(self, rulings: list[Ruling]) -> None:
        """Show the labels, and elsewhere the calls as the rulings that still stand leave them."""
        standing = [each for each in rulings if each.stands(self.labels)]
        times, given = self._beats.times, self._given
        scores: Floats = self._logits
        if self._with_rhythms and not self._is_corrected:
            scores = self._uncorrected(times)
        classes = overruled(scores.argmax(axis=1), times, standing)
        classes = np.where(given == UNLABELLED, classes, given)
        self._is_beat = kept = classes != NOT_A_BEAT
        _check_enough(int(kept.sum()))
        self.times, self.given, self.classes = times[kept], given[kept], classes[kept]
        self.logits = self._logits[kept]
        self.episodes = episodes_of(standing, self.prepared.times, times)
        ventricular = [each for each in self.episodes if each.rhythm in ("VT", "VF")]
        self.unreadable = outside(self.prepared.unreadable, ventricular)
        vars(self).pop("question", None)

    @cached_property
    def _reading(self) -> Reading:
        return Reading(self.start, self.prepared)

    @property
    def _is_corrected(self) -> bool:
        return len(self.labels) > 0

    def _uncorrected(self, times: Floats) -> Floats:
        """Without a label no beat was added, so each is a detected one."""
        return self._reading.probabilities[self.prepared.times.searchsorted(times)]

    def _check_beats(self) -> None:
        name, times = self.recording.name, self.prepared.times
        is_judged = self._with_rhythms and not len(self.saved.beats())  # labels may overturn VF
        episodes = self._reading.episodes if is_judged else []
        spans = [(each.start_s, each.stop_s) for each in episodes if each.rhythm == "VF"]
        if len(times) - sum(np.ptp(times.searchsorted(span)) for span in spans) >= 2:
            return
        if spans:
            raise FedEcgError(
                f"{name} shows ventricular fibrillation and no heartbeats, so there is nothing to"
                " review; `fed-ecg analyze` reports its episodes"
            )
        raise FedEcgError(
            f"no heartbeats were found in {name}, so there is nothing to review;"
            " check the electrodes, --lead and the sampling rate"
        )

    def _describe(self, times: Floats) -> tuple[Floats, Floats]:
        blocks = self.prepared.map_features(partial(embed, self.start), times)
        inputs, logits = zip(*blocks, strict=True)
        return np.concatenate(inputs), np.concatenate(logits)


def _check_enough(beats: int) -> None:
    if beats < 2:
        raise FedEcgError("that would leave no rhythm to judge; keep at least two beats")


def ask_oracle(session: Session, reference: Beats, budget: int) -> None:
    """Let reference annotations answer `budget` more questions about single beats, and nothing else."""
    for _ in range(budget):
        if (time := session.question) is None:
            return
        session.answer(LABELS[reference.classes_at(np.array([time]))[0]], [time])
