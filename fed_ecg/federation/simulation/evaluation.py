"""Step g at a simulated client: write its outputs, and score them on its own labels."""

from pathlib import Path
from typing import Any

import numpy as np

from fed_ecg.analysis.classify import classify
from fed_ecg.federation.client import Client
from fed_ecg.federation.simulation.holdings import Holding
from fed_ecg.federation.simulation.plan import model_file
from fed_ecg.federation.triage import write_review_next
from fed_ecg.model.model import Model, Weights, save_model
from fed_ecg.model.prediction import predict
from fed_ecg.recordings.annotated import open_annotated
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.recording import NOT_A_BEAT, UNLABELLED, Beats, Floats, Integers
from fed_ecg.reports.run_report import write_example_beats
from fed_ecg.scoring.ec57 import confusion_matrix
from fed_ecg.scoring.metrics import Score, calibration_bins
from fed_ecg.training.exam import TASKS, mistakes
from fed_ecg.training.labelled import LabelledRecording


def evaluate_patient(client: Client, holding: Holding, rounds: int, out: Path) -> Score:
    """Classify the last Y minutes. Training is over when this reads their labels."""
    config, model, public = client.config, client.model, client.public
    patient = client.cohort.patient
    assert patient
    control = _trained_alone(client, rounds) if config.rounds.control else None
    record = open_annotated(holding.files[0], config.patients.lead)
    fs, span = record.recording.fs, record.test_span(config.patients)
    found, probabilities = _classified(model, patient, span.start / fs, patient.beats.classes)
    found_by_public, _ = _classified(public, patient, span.start / fs)
    times, truth = found.times, record.beats.classes_at(found.times)
    real = truth != NOT_A_BEAT

    if model.trained_on != public.trained_on:
        model = model.having_seen(record.recording)
    save_model(model, model_file(out, holding.name))
    write_annotations(out / "annotations" / f"{holding.name}.fed", found, fs)
    examples = Beats(times[real], found.classes[real]), truth[real]
    write_example_beats(out / "examples" / f"{holding.name}.json", record.recording, *examples)
    personal = confusion_matrix(record.annotations, found, fs, span)
    alone = np.zeros_like(personal)
    if control:
        found_alone, _ = _classified(control, patient, span.start / fs, patient.beats.classes)
        alone = confusion_matrix(record.annotations, found_alone, fs, span)
    return Score(
        personal=personal,
        alone=alone,
        public=confusion_matrix(record.annotations, found_by_public, fs, span),
        escape_as_s=confusion_matrix(record.annotations, found, fs, span, escape_as_s=True),
        calibration=calibration_bins(probabilities, truth),
    )


def evaluate_site(client: Client, aggregate: Weights, name: str, out: Path) -> dict[str, Any]:
    """Write a site's model and what it should review next. Return what its held-out labels say."""
    cohort, public, own = client.cohort, client.public, client.model
    shared = public.with_weights(aggregate)
    if own.trained_on != public.trained_on:
        marks = frozenset(mark for each in cohort.taught for mark in each.facts.marks)
        own = own.knowing(marks, "its own site")
    save_model(own, model_file(out, name))
    write_review_next(out / "sites" / name / "review-next.csv", own, cohort)
    models = {"public": public, "shared": shared, "own": own}
    wrong = {key: mistakes(model, cohort.held_out) for key, model in models.items()}
    refused = client.trial and client.trial.worse(client.config.guard.tolerance)
    unfitted = "shared, as its own was worse" if refused else "shared"
    return {
        "recordings": {x: len(getattr(cohort, x)) for x in ("taught", "held_out", "unlabelled")},
        "model": unfitted if own.digest == shared.digest else "its own",
        "mistakes": {
            task: {key: round(each[index]) for key, each in wrong.items()}
            for index, task in enumerate(TASKS)
            if cohort.held_out
        },
    }


def _trained_alone(client: Client, rounds: int) -> Model:
    """Return what the client would have after the same steps, had it received no aggregate."""
    alone = Client(client.config, client.cohort, client.public, client.noise_seed)
    for age in range(rounds):
        alone.train(age + 1, age)
    return alone.finish()


def _classified(
    model: Model, patient: LabelledRecording, since: float, given: Integers | None = None
) -> tuple[Beats, Floats]:
    """Return the beats from `since` seconds on, and their probabilities. `given` classes win.

    A model without a rhythm network is not lent the packaged one, which has seen more than DS1.
    """
    tested = patient.beats.times >= since
    if model.rhythm:
        probabilities, named, _ = classify(model, patient.prepared)
        probabilities = probabilities[tested]
        classes = np.where(named.is_beat, named.classes, NOT_A_BEAT)[tested]
    else:
        probabilities = predict(model, patient.features[tested])
        classes = probabilities.argmax(axis=1)
    if given is not None:  # only a review labels beats of the test part
        classes = np.where(given[tested] == UNLABELLED, classes, given[tested])
    is_beat = classes != NOT_A_BEAT
    return Beats(patient.beats.times[tested], classes)[is_beat], probabilities[is_beat]
