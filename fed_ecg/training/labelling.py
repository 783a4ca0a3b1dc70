"""From a recording and some labels to a patient that a model can learn from."""

import numpy as np
from numpy.typing import NDArray

from fed_ecg.beats.cleaning import clean_recording
from fed_ecg.beats.detection.finder import find_beats
from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.limits import check_long_enough
from fed_ecg.recordings.recording import SAME_BEAT, Beats, Floats, N, Q, Recording
from fed_ecg.recordings.saved_labels import ReviewedBeats
from fed_ecg.training.examples import UNLABELLED, Patient

SLOWEST = 1.7  # seconds; labels that are usually further apart skip beats
FEW = 20  # labels that count as chosen beats even if they are consecutive
HOLE = 10  # seconds without a label that are no longer a pause


def labelled_patient(
    recording: Recording,
    labels: Beats,
    minutes: float | None,
    feature_set: str,
) -> Patient:
    """Return the patient whose beats have the classes of the first `minutes` (None: of all).

    Labels that mark every beat, as a reference `.atr` does, give the beats' positions alone.
    Otherwise detected beats fill in as UNLABELLED. The labels that
    `review` saved all count, whatever `minutes` is.
    """
    check_long_enough(recording.seconds)
    if isinstance(labels, ReviewedBeats):
        labels.check_made_on(recording)
        check_labels_fit(recording, labels, np.inf)
        beats = with_review(find_beats(recording, clean_recording(recording)).times, labels)
        return Patient(recording, beats, feature_set, reviewed=True)
    minutes = np.inf if minutes is None else minutes
    check_labels_fit(recording, labels, minutes)
    known = labels.times < 60 * minutes
    beats = Beats(labels.times, np.where(known, labels.classes, UNLABELLED))
    if _mark_every_beat(labels, recording.seconds):
        return Patient(recording, beats, feature_set)
    beats = with_labels(find_beats(recording, clean_recording(recording)).times, beats)
    rows = np.flatnonzero(beats.classes != UNLABELLED)
    chosen = len(rows) < max(FEW, (rows[-1] - rows[0]) / 2)
    if chosen and not np.isin(beats.classes, (N, Q)).any():
        raise FedEcgError(
            f"the labels of {recording.name} mark ectopic beats only, which would teach that all"
            " beats are ectopic; label some normal beats too, or use `fed-ecg review`"
        )
    return Patient(recording, beats, feature_set, reviewed=chosen)


def check_labels_fit(recording: Recording, labels: Beats, minutes: float) -> None:
    if not len(labels):
        raise FedEcgError(f"{recording.name} has no labelled beat; label some")
    if labels.times[-1] > recording.seconds + 1:
        raise FedEcgError(
            f"the labels go on to {labels.times[-1]:g} s, but {recording.name} ends at"
            f" {recording.seconds:g} s; give this recording's labels, in seconds from its start"
        )
    if labels.times[0] >= 60 * minutes:
        raise FedEcgError(
            f"{recording.name} has no labelled beat in its first {minutes:g} minutes: the labels"
            f" begin at {labels.times[0]:g} s; raise --minutes"
        )


def with_labels(detected: Floats, labels: Beats) -> Beats:
    """Return the labelled beats, and as UNLABELLED the detected ones that no label lies near."""
    others = detected[~is_near(detected, labels.times)]
    times = np.r_[labels.times, others]
    order = np.argsort(times)
    return Beats(times[order], np.r_[labels.classes, np.full(len(others), UNLABELLED)][order])


def with_review(detected: Floats, labels: ReviewedBeats) -> Beats:
    """As `with_labels`, without the detections that were marked as no beat."""
    return with_labels(detected[~is_near(detected, labels.not_beats)], labels)


def is_near(times: Floats, marks: Floats) -> NDArray[np.bool_]:
    """Tell for each time whether one of the ascending marks is the same beat."""
    bounds = np.r_[-np.inf, marks, np.inf]
    after = np.searchsorted(bounds, times)
    return np.minimum(bounds[after] - times, times - bounds[after - 1]) <= SAME_BEAT


def _mark_every_beat(labels: Beats, seconds: float) -> bool:
    """Tell whether labels run from start to end at a heart's pace, and aren't all ectopic."""
    between = np.diff(np.r_[0, labels.times, seconds])
    return bool(
        max(between[0], between[-1]) < min(HOLE, 2 + seconds / 100)
        and np.median(between) < SLOWEST
        and between[between > HOLE].sum() < seconds / 5
        and np.isin(labels.classes, (N, Q)).any()
    )
