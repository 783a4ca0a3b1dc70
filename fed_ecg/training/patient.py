"""Fitting the classifier to one patient."""

import numpy as np

from fed_ecg.model.model import Model
from fed_ecg.model.prediction import embed, predict, softmax
from fed_ecg.recordings.recording import UNLABELLED, Cover, Integers
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.loop import train

SURE = 0.85  # the probability from which a guess is trained on


def train_personal(
    model: Model,
    patient: LabelledRecording,
    seed: int = 0,
    guide: Model | None = None,
    classes: Integers | None = None,
) -> Model:
    """Step d: fit the whole model, head included, to one patient's labelled beats.

    `guide` guesses at the other beats, in place of the model. `classes` replace the labels'.
    """
    schedule, classes = model.personal, patient.beats.classes if classes is None else classes
    count = int((classes != UNLABELLED).sum())
    if (
        count and patient.beats.cover is Cover.BEATS
    ):  # few and lopsided: training would overfit them
        from fed_ecg.training.correction import fit_correction  # scipy is slow to import

        correction = fit_correction(model, *embed(model, patient.features), classes)
        return correction.added_to(model, count).having_seen(patient.recording)
    if not count or not schedule.trains:
        return model
    guesses = guess_classes(guide or model, patient, seed, classes)
    practice = patient.practice(schedule.remixes, seed, guesses, classes)
    model = train(model, patient.examples(classes), practice, schedule, np.random.default_rng(seed))
    labels = f"{count:,} labelled beats of one patient"
    return model.personalised_on(labels).having_seen(patient.recording)


def guess_classes(
    model: Model, patient: LabelledRecording, seed: int, known: Integers
) -> Integers | None:
    """Label the other beats where a copy of the model, fitted to the `known` classes, is sure.

    Training on these too keeps a model from forgetting what a few labels don't show.
    """
    schedule = model.personal
    if not schedule.self_labelling or (known == UNLABELLED).all():
        return None
    if patient.beats.cover is Cover.BEATS:
        from fed_ecg.training.correction import fit_correction

        inputs, logits = embed(model, patient.features)
        probabilities = softmax(logits + fit_correction(model, inputs, logits, known)(inputs))
    else:
        practice = patient.practice(schedule.remixes, seed, None, known)
        rng = np.random.default_rng(seed)
        teacher = train(model, patient.examples(known), practice, schedule, rng, ("base.",))
        probabilities = predict(teacher, patient.features)
    sure = (known == UNLABELLED) & (probabilities.max(axis=1) > SURE)
    return np.where(sure, probabilities.argmax(axis=1), known)
