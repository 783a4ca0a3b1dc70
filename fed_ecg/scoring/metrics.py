"""From the patients' scores to the figures of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fed_ecg.recordings.recording import Floats, Integers, S
from fed_ecg.scoring.ec57 import figures

BINS = 15  # of confidence, to tell whether a beat called with probability p is right that often


@dataclass(frozen=True)
class Score:
    """One patient's confusion matrices and calibration bins."""

    personal: Integers
    public: Integers  # of S⁰ on the same beats
    escape_as_s: Integers
    calibration: Floats
    alone: Integers  # of the control, which took the same steps alone; all 0 without one


def cohort_figures(scores: Mapping[str, Score]) -> dict[str, Any]:
    """Return the gross figures, those of each patient, and the other readings of the same calls."""
    total = Score(
        *map(np.add.reduce, zip(*(vars(s).values() for s in scores.values()), strict=True))
    )
    most_s = max(scores, key=lambda name: scores[name].personal[S].sum())
    rest = figures(total.personal - scores[most_s].personal)
    has_control = total.alone.any()

    def beside(score: Score) -> dict[str, Any]:
        alone = {"alone": figures(score.alone)} if has_control else {}
        return {"public": figures(score.public), **alone}

    return {
        **figures(total.personal),
        "S_without_largest": {"record": most_s, **rest["S"]},
        "S_with_escape_beats": figures(total.escape_as_s)["S"],
        "calibration_error": calibration_error(total.calibration),
        **beside(total),
        "patients": {
            name: {**figures(score.personal), **beside(score)} for name, score in scores.items()
        },
    }


def calibration_bins(probabilities: Floats, classes: Integers) -> Floats:
    """Return, by confidence bin, the count of beats, of right calls, and the summed confidence."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    right = probabilities.argmax(axis=1) == classes
    return np.array([np.bincount(bins, each, BINS) for each in (None, right, confidence)], float)


def calibration_error(bins: Floats) -> float:
    """Return the expected calibration error, in per cent."""
    beats, right, confidence = bins
    return round(float(100 * np.abs(right - confidence).sum() / beats.sum()), 3)
