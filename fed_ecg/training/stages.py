"""The ways in which a model learns from a cohort: in public, in a round, and for one client."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fed_ecg.cache import Arrays, cached, digest
from fed_ecg.config import Config, Rounds
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model, load_model
from fed_ecg.model.prediction import embed, predict
from fed_ecg.parallel import in_threads
from fed_ecg.progress import log
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.recording import UNLABELLED, Integers
from fed_ecg.training.cohort import Cohort, LabelledRecording
from fed_ecg.training.examples import Examples
from fed_ecg.training.loop import initial_weights, train

SURE = 0.85  # the probability from which a guess is trained on


def public_model(config: Config, records: Sequence[Path]) -> Model:
    """Step a: pretrain S⁰ on annotated records, or load the model that the config names."""
    if file := config.pretraining.model_file:
        model = load_model(file)
        if model.architecture != config.architecture:
            raise FedEcgError(f"{file} needs the architecture {model.architecture}")
        return replace(model, personal=config.personal)
    kind = "synthetic" if config.synthetic else "public"
    log.info(f"Pretraining on {len(records)} {kind} records")
    recordings = [
        LabelledRecording(record.recording, record.labels, config.architecture.features)
        for record in map(read_annotated, records)
    ]
    names = ", ".join(path.name for path in records)
    return train_public(Cohort(recordings), config, f"{kind} records {names}")


def train_public(cohort: Cohort, config: Config, data: str) -> Model:
    """Train a new model on a cohort, which `data` describes."""
    schedule, seed = config.pretraining, config.seed
    model = Model(
        initial_weights(config.architecture, seed), config.architecture, config.personal, data
    )
    for each in cohort:
        model = model.having_seen(each.recording, each.recording.name)

    def compute() -> Arrays:
        remixed, real = cohort.practice(schedule.remixes, seed), cohort.examples
        if (schedule.beats or 0) > len(real):
            raise FedEcgError(f"pretraining.beats is more than the {len(real):,} public beats")
        rng = np.random.default_rng(seed)
        real = real[rng.permutation(len(real))[: schedule.beats]]
        return train(model, real, remixed, schedule, rng).weights

    contents = in_threads(lambda each: digest(each.digest, each.labels.classes), cohort)
    return model.with_weights(
        cached(compute, config.architecture.network, schedule, seed, *contents)
    )


def train_in_round(
    model: Model, real: Examples, remixed: Examples, rounds: Rounds, number: int, seed: int
) -> Model:
    """Between aggregations: train the shared weights, in smaller steps each round."""
    rate = rounds.learning_rate * rounds.decay ** (number - 1)
    schedule = rounds.model_copy(update={"learning_rate": rate})
    return train(model, real, remixed, schedule, np.random.default_rng([seed, number]), rounds.part)


def train_personal(
    model: Model, cohort: Cohort, seed: int = 0, guesses: Integers | None = None
) -> Model:
    """Step d: fit the whole model, head included, to one client's labelled beats."""
    schedule, count = model.personal, cohort.labelled_beats
    if count and not cohort.has_stretches:  # few and lopsided: training would overfit them
        from fed_ecg.training.correction import fit_correction  # scipy is slow to import

        correction = fit_correction(model, *embed(model, cohort.features), cohort.classes)
        return having_seen(correction.added_to(model, count), cohort)
    if not count or not schedule.trains:
        return model
    guesses = guess_classes(model, cohort, seed) if guesses is None else guesses
    practice = cohort.practice(schedule.remixes, seed, guesses)
    model = train(model, cohort.examples, practice, schedule, np.random.default_rng(seed))
    return having_seen(model.personalised_on(f"{count:,} labelled beats of one patient"), cohort)


def guess_classes(model: Model, cohort: Cohort, seed: int) -> Integers | None:
    """Label the other beats where a copy of the model, fitted to the labels, is sure.

    Training on these too keeps a model from forgetting what the first minutes don't show.
    """
    schedule, known = model.personal, cohort.classes
    if not (schedule.self_labelling and cohort.has_stretches and cohort.labelled_beats):
        return None
    practice, rng = cohort.practice(schedule.remixes, seed), np.random.default_rng(seed)
    teacher = train(model, cohort.examples, practice, schedule, rng, "base.")
    probabilities = np.concatenate([predict(teacher, each.features) for each in cohort])
    sure = (known == UNLABELLED) & (probabilities.max(axis=1) > SURE)
    return np.where(sure, probabilities.argmax(axis=1), known)


def having_seen(model: Model, cohort: Cohort) -> Model:
    """Return a copy that knows a client's recordings again, but not their names."""
    for each in cohort:
        model = model.having_seen(each.recording)
    return model
