"""Step g at a simulated client: classify the last Y minutes, write the outputs, score them."""

from pathlib import Path

import numpy as np

from fed_ecg.federation.client import Client
from fed_ecg.model.model import save_model
from fed_ecg.model.prediction import predict
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.recording import NOT_A_BEAT, Beats
from fed_ecg.reports.run_report import write_example_beats
from fed_ecg.scoring.ec57 import confusion_matrix
from fed_ecg.scoring.metrics import Score, calibration_bins


def evaluate_client(client: Client, path: Path, out: Path) -> Score:
    """Training is over when this reads the test labels, and nothing else reads them."""
    config, model, public, (patient,) = client.config, client.model, client.public, client.cohort
    record = read_annotated(path, config.patients.lead)
    fs, span = record.recording.fs, record.test_span(config.patients)
    tested = patient.beats.times >= span.start / fs
    times, features = patient.beats.times[tested], patient.features[tested]
    probabilities = predict(model, features)
    given = patient.beats[tested]  # only a review labels beats of the test part
    found = Beats(times, np.where(given.known, given.classes, probabilities.argmax(axis=1)))
    found_by_public = Beats(times, predict(public, features).argmax(axis=1))
    truth = record.beats.classes_at(times)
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
