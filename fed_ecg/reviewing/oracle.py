"""Reference annotations in a person's place. They answer single-beat questions and nothing else."""

import numpy as np

from fed_ecg.recordings.recording import Beats
from fed_ecg.recordings.saved_labels import LABELS
from fed_ecg.reviewing.session import Session


def ask_oracle(session: Session, reference: Beats, budget: int) -> None:
    """Have `budget` more questions answered, or as many as there are."""
    for _ in range(budget):
        if (time := session.question) is None:
            return
        session.answer(LABELS[reference.classes_at(np.array([time]))[0]], [time])
