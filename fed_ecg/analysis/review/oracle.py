"""Reference annotations in a person's place. They answer single-beat questions and nothing else."""

import numpy as np

from fed_ecg.analysis.review.session import Session
from fed_ecg.model.labelling import is_near
from fed_ecg.recordings.recording import Beats, Floats, Integers
from fed_ecg.recordings.saved_labels import LABELS, NOT_A_BEAT


def reference_classes(reference: Beats, times: Floats) -> Integers:
    """Return the class of the reference beat at each time, or NOT_A_BEAT if none is that near."""
    nearest = np.searchsorted((reference.times[1:] + reference.times[:-1]) / 2, times)
    return np.where(is_near(times, reference.times), reference.classes[nearest], NOT_A_BEAT)


def ask_oracle(session: Session, reference: Beats, budget: int) -> None:
    """Have `budget` more questions answered, or as many as there are."""
    for _ in range(budget):
        if session.question is None:
            return
        answer = reference_classes(reference, np.array([session.question]))[0]
        session.answer(LABELS[answer], [session.question])
