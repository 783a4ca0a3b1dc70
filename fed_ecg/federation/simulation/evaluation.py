"""Step g at a simulated client: classify the last Y minutes, write the outputs, score them."""

from pathlib import Path

import numpy as np

from fed_ecg.analysis.classify import classify
from fed_ecg.federation.client import Client
from fed_ecg.model.model import Model, save_model
from fed_ecg.model.prediction import predict
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.recording import NOT_A_BEAT, UNLABELLED, Beats, Floats, Integers
from fed_ecg.reports.run_report import write_example_beats
from fed_ecg.scoring.ec57 import confusion_matrix
from fed_ecg.scoring.metrics import Score, calibration_bins
from fed_ecg.training.labelled import LabelledRecording


def evaluate_client(client: Client, path: Path, out: Path) -> Score:
    """Training is over when this reads the test labels, and nothing else reads them."""
    config, model, public = client.config, client.model, client.public
    patient = client.cohort.patient
    assert patient
    record = read_annotated(path, config.patients.lead)
    fs, span = record.recording.fs, record.test_span(config.patients)
    found, probabilities = _classified(model, patient, span.start / fs, patient.beats.classes)
    found_by_public, _ = _classified(public, patient, span.start / fs)
    times, truth = found.times, record.beats.classes_at(found.times)
    real = truth != NOT_A_BEAT

    if model.trained_on != public.trained_on:
        model = model.having_seen(record.recording)
    save_model(model, out / "models" / f"{path.name}.safetensors")
    write_annotations(out / "annotations" / f"{path.name}.fed", found, fs)
    examples = Beats(times[real], found.classes[real]), truth[real]
    write_example_beats(out / "examples" / f"{path.name}.json", record.recording, *examples)
    return Score(
        personal=confusion_matrix(record.annotations, found, fs, span),
        public=confusion_matrix(record.annotations, found_by_public, fs, span),
        escape_as_s=confusion_matrix(record.annotations, found, fs, span, escape_as_s=True),
        calibration=calibration_bins(probabilities, truth),
    )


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
