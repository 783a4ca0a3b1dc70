"""From the patients' scores to the figures of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fed_ecg.recordings.recording import Floats, Integers, S
from fed_ecg.scoring.calibration import calibration_error
from fed_ecg.scoring.ec57 import figures


@dataclass(frozen=True)
class Score:
    """One patient's confusion matrices and calibration bins."""

    personal: Integers
    public: Integers  # of S⁰ on the same beats
    escape_as_s: Integers
    calibration: Floats


def cohort_figures(scores: Mapping[str, Score]) -> dict[str, Any]:
    """Return the gross figures, those of each patient, and the other readings of the same calls."""
    total = Score(
        *map(np.add.reduce, zip(*(vars(s).values() for s in scores.values()), strict=True))
    )
    most_s = max(scores, key=lambda name: scores[name].personal[S].sum())
    rest = figures(total.personal - scores[most_s].personal)
    return {
        **figures(total.personal),
        "S_without_largest": {"record": most_s, **rest["S"]},
        "S_with_escape_beats": figures(total.escape_as_s)["S"],
        "calibration_error": calibration_error(total.calibration),
        "public": figures(total.public),
        "patients": {
            name: {**figures(score.personal), "public": figures(score.public)}
            for name, score in scores.items()
        },
    }
