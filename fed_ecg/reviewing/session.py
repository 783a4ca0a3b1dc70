"""The state of a review: the labels so far, and what the model makes of every beat in their light."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax

from fed_ecg.analysis.classify import with_q_rules
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.prepare import prepare
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import embed
from fed_ecg.recordings.fingerprints import signal_digests
from fed_ecg.recordings.recording import UNLABELLED, Beats, Floats, Integers, N, Q, Recording
from fed_ecg.recordings.saved_labels import LABELS, Label, SavedLabels, Step
from fed_ecg.reviewing.descriptions import Descriptions
from fed_ecg.reviewing.questions import best_question
from fed_ecg.training.correction import fit_correction
from fed_ecg.training.labelling import is_near, with_detected

RECENT = 10  # answers by which a review is judged to have settled
SETTLED_SHARE = 0.002  # of the beats, which those answers together may have changed


class Session:
    """Everything follows from the steps, so an undo or a restart leads to the same state."""

    def __init__(
        self,
        recording: Recording,
        model: Model,
        saved: SavedLabels | None = None,
        save: Callable[[SavedLabels], None] = lambda _: None,
    ) -> None:
        self.recording, self.start, self._save = recording, model, save
        self.saved = saved or SavedLabels(signals=signal_digests(recording))
        self.prepared = prepare(recording, model.features)
        if len(self.prepared.times) < 2:
            raise FedEcgError(
                f"no heartbeats were found in {recording.name}, so there is nothing to review;"
                " check the electrodes, --lead and the sampling rate"
            )
        self._beats = Descriptions.of(self.prepared.times, self._describe)
        self.times = self.prepared.times
        self._ruled_q = self._q_by_rule(self._beats.logits)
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
        unasked = (self.given == UNLABELLED) & ~is_near(self.times, np.sort(skipped))
        futile = np.flatnonzero(
            is_near(self.prepared.times, np.union1d(skipped, self.labels.not_beats))
        )
        futile_inputs = self._beats.detected[futile[:: len(futile) // 200 + 1]]
        index = best_question(self._correction, self._beats, self.logits, unasked, futile_inputs)
        return None if index is None else float(self.times[index])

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
        probabilities = softmax(self.logits / self.start.architecture.temperature, axis=1)
        analysis = Analysis(
            name=self.recording.name,
            fs=self.recording.fs,
            leads=self.recording.leads,
            signal=self.prepared.signal,
            beats=Beats(self.times, self._classes(self._q_by_rule(self.logits))),
            probabilities=probabilities,
            unreadable=self.prepared.unreadable,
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
        if len(beats) < 2:
            raise FedEcgError("that would leave no rhythm to judge; keep at least two beats")
        self.times, self.given = beats.times, beats.classes
        self._beats = self._beats.moved_to(self.times, exact)
        self._correction = fit_correction(self.start, self._beats, self._beats.logits, self.given)
        self.logits = self._beats.logits + self._beats.mapped(self._correction)
        self.classes = self._classes(self._ruled_q)
        vars(self).pop("question", None)

    def _classes(self, ruled_q: Floats) -> Integers:
        """Return the labels, and elsewhere the corrected model's calls. Labels overrule the Q rule."""
        classes = self.logits.argmax(axis=1)
        ruled = is_near(self.times, ruled_q) & (classes != N)
        verdicts = self.given[ruled & (self.given != UNLABELLED)]
        if (verdicts == Q).sum() >= len(verdicts) / 2:
            classes[ruled] = Q
        return np.where(self.given == UNLABELLED, classes, self.given)

    def _q_by_rule(self, logits: Floats) -> Floats:
        """Return the times of paced and of cut beats. This is too slow to follow each label."""
        classes = with_q_rules(self.prepared, self.times, logits.argmax(axis=1))
        return self.times[classes == Q]

    def _describe(self, times: Floats) -> tuple[Floats, Floats]:
        blocks = self.prepared.map_features(partial(embed, self.start), times)
        inputs, logits = zip(*blocks, strict=True)
        return np.concatenate(inputs), np.concatenate(logits)


def ask_oracle(session: Session, reference: Beats, budget: int) -> None:
    """Let reference annotations answer `budget` more questions about single beats, and nothing else."""
    for _ in range(budget):
        if (time := session.question) is None:
            return
        session.answer(LABELS[reference.classes_at(np.array([time]))[0]], [time])
