"""Labels against their recording: whether they fit it, what they cover, and which beats they mean."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.fingerprints import signal_digests
from fed_ecg.recordings.labels import marks_every_beat
from fed_ecg.recordings.recording import (
    SAME_BEAT,
    UNLABELLED,
    Beats,
    Cover,
    Floats,
    Labels,
    N,
    Q,
    Recording,
    check_long_enough,
)

FEW = 20  # labels that count as chosen beats even if they are consecutive
HELD_OUT = 5  # one in so many of a patient's labels


def usable_labels(recording: Recording, labels: Labels, minutes: float) -> Labels:
    """Check a person's labels, and return what training may see: those of the first `minutes`.

    Labels of chosen beats, as `review` saves them, count wherever they lie.
    """
    check_long_enough(recording.seconds)
    if labels.signals and set(labels.signals).isdisjoint(signal_digests(recording)):
        raise FedEcgError(
            f"these labels were made on another signal than that of {recording.name}; give"
            " the recording that was reviewed, with the same --fs and --lead"
        )
    if labels.cover is Cover.BEATS:
        check_labels_fit(recording, labels, np.inf)
        return labels
    check_labels_fit(recording, labels, minutes)
    if marks_every_beat(labels, recording.seconds):
        labels = replace(labels, cover=Cover.RECORDING)
    return labels.until(60 * minutes)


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


def with_detected(detected: Floats, labels: Labels) -> Labels:
    """Add, as UNLABELLED, the detected beats of which the labels say nothing."""
    others = detected[~is_near(detected, np.union1d(labels.times, labels.not_beats))]
    times = np.r_[labels.times, others]
    order = np.argsort(times)
    classes = np.r_[labels.classes, np.full(len(others), UNLABELLED)]
    return replace(labels, times=times[order], classes=classes[order])


def every_beat(recording: Recording, labels: Labels, detected: Floats) -> Labels:
    """As `with_detected`, for training. Labels that skip most beats turn out to cover no stretch."""
    beats = with_detected(detected, labels)
    rows = np.flatnonzero(beats.known)
    if labels.cover is Cover.BEATS or not len(rows):
        return beats
    if len(rows) >= max(FEW, (rows[-1] - rows[0]) / 2):
        return beats
    if not np.isin(beats.classes, (N, Q)).any():
        raise FedEcgError(
            f"the labels of {recording.name} mark ectopic beats only, which would teach that all"
            " beats are ectopic; label some normal beats too, or use `fed-ecg review`"
        )
    return replace(beats, cover=Cover.BEATS)


def set_aside(beats: Labels) -> tuple[Labels, Labels]:
    """Part one patient's labels into those to learn from, and a fifth to check by.

    That is the end of their labelled stretch, or every fifth of chosen beats.
    """
    rows = np.flatnonzero(beats.known)
    is_held = np.zeros(len(beats), bool)
    if beats.cover is Cover.BEATS:
        is_held[rows[HELD_OUT - 1 :: HELD_OUT]] = True
    else:
        is_held[rows[len(rows) - len(rows) // HELD_OUT :]] = True
    if not is_held.any():
        return beats, beats.until(0)
    held = replace(beats.until(0), classes=np.where(is_held, beats.classes, UNLABELLED))
    if beats.cover is Cover.BEATS:
        return replace(beats, classes=np.where(is_held, UNLABELLED, beats.classes)), held
    return beats.until(beats.times[is_held][0]), held


def is_near(times: Floats, marks: Floats) -> NDArray[np.bool_]:
    """Tell for each time whether one of the ascending marks is the same beat."""
    bounds = np.r_[-np.inf, marks, np.inf]
    after = np.searchsorted(bounds, times)
    return np.minimum(bounds[after] - times, times - bounds[after - 1]) <= SAME_BEAT
