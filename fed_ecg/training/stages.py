"""The ways in which a model learns: in public, in a round, and from one patient."""

from collections.abc import Sequence

import numpy as np

from fed_ecg.cache import Arrays, cached, digest
from fed_ecg.config import Config, Rounds
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import embed, predict
from fed_ecg.parallel import in_threads
from fed_ecg.recordings.recording import Integers
from fed_ecg.training.examples import UNLABELLED, Examples, Patient
from fed_ecg.training.loop import initial_weights, train

SURE = 0.85  # the probability from which a guess is trained on


def pretrain(patients: Sequence[Patient], config: Config, data: str) -> Model:
    """Step a: train the public model S⁰ on fully labelled patients, whom `data` describes."""
    schedule, seed = config.pretraining, config.seed
    model = Model(
        initial_weights(config.architecture, seed), config.architecture, config.personal, data
    )

    for patient in patients:
        model = model.having_seen(patient.recording, patient.recording.name)

    def compute() -> Arrays:
        rng = np.random.default_rng(seed)
        prepared = in_threads(lambda p: (p.examples, p.practice(schedule.remixes, seed)), patients)
        real, remixed = (Examples.joined(parts) for parts in zip(*prepared, strict=True))
        del prepared
        if (schedule.beats or 0) > len(real):
            raise FedEcgError(f"pretraining.beats is more than the {len(real):,} public beats")
        real = real[rng.permutation(len(real))[: schedule.beats]]
        return train(model, real, remixed, schedule, rng).weights

    contents = in_threads(lambda p: digest(p.fingerprint, p.marked.classes), patients)
    return model.with_weights(
        cached(compute, config.architecture.network, schedule, seed, *contents)
    )


def guess_classes(model: Model, patient: Patient, seed: int) -> Integers | None:
    """Label the rest of the recording where a copy of the model, fitted to the labels, is sure.

    Training on these too keeps a model from forgetting what the first minutes don't show.
    """
    schedule, known = model.personal, patient.beats.classes
    if not schedule.self_labelling or patient.reviewed or not len(patient.examples):
        return None
    practice, rng = patient.practice(schedule.remixes, seed), np.random.default_rng(seed)
    teacher = train(model, patient.examples, practice, schedule, rng, "base.")
    probabilities = predict(teacher, patient.features)
    sure = (known == UNLABELLED) & (probabilities.max(axis=1) > SURE)
    return np.where(sure, probabilities.argmax(axis=1), known)


def personalise(
    model: Model, patient: Patient, seed: int = 0, guesses: Integers | None = None
) -> Model:
    """Step d: fit the whole model, head included, to one patient's labelled beats."""
    schedule = model.personal
    if patient.reviewed and len(patient.examples):  # few and lopsided: training would overfit them
        from fed_ecg.training.correction import fit_correction  # scipy is slow to import

        correction = fit_correction(model, *embed(model, patient.features), patient.beats.classes)
        return correction.added_to(model, len(patient.examples)).having_seen(patient.recording)
    if not schedule.trains or not len(patient.examples):
        return model
    guesses = guess_classes(model, patient, seed) if guesses is None else guesses
    practice = patient.practice(schedule.remixes, seed, guesses)
    model = train(model, patient.examples, practice, schedule, np.random.default_rng(seed))
    model = model.also_trained_on(f"{len(patient.examples):,} labelled beats of one patient")
    return model.having_seen(patient.recording)


def train_in_round(
    model: Model, real: Examples, remixed: Examples, rounds: Rounds, number: int, seed: int
) -> Model:
    """Between aggregations: train the shared weights, in smaller steps each round."""
    rate = rounds.learning_rate * rounds.decay ** (number - 1)
    schedule = rounds.model_copy(update={"learning_rate": rate})
    return train(model, real, remixed, schedule, np.random.default_rng([seed, number]), rounds.part)
