"""A patient's own model, from their labelled minutes."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from fed_ecg.analysis.inputs import ModelSource, Source, as_model, as_recording
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model
from fed_ecg.recordings.labels import read_labels
from fed_ecg.recordings.recording import Beats, Recording
from fed_ecg.recordings.saved_labels import ReviewedBeats
from fed_ecg.recordings.wfdb_records import record_stem
from fed_ecg.training.labelling import check_labels_fit, labelled_patient
from fed_ecg.training.stages import personalise

MINUTES = 5
CONTEXT_SECONDS = 1800  # after the last label, that help to show the patient's ordinary beat


def personalize(
    source: Source,
    labels: str | Path | Beats | None = None,
    minutes: float | None = None,
    model: ModelSource = None,
    fs: float | None = None,
    lead: str | None = None,
) -> Model:
    """Fit a model to a recording's labelled beats, as a client of the federation does.

    `labels` is a file, an annotator such as "atr" (the default), or beats. Those of the first
    `minutes` count: 5 by default, and all if it is `math.inf`. Those that `review` saved all count.
    """
    if minutes is not None and not minutes > 0:
        raise FedEcgError(f"--minutes is {minutes:g}; give a number above 0")
    start, recording = as_model(model), as_recording(source, fs, lead)
    if not isinstance(labels, Beats):
        labels = _read(labels, source, recording.fs)
    if not isinstance(labels, ReviewedBeats):
        minutes = minutes or MINUTES
        recording, labels = _needed_part(recording, labels, minutes)
    elif minutes and 60 * minutes <= labels.times[-1]:
        raise FedEcgError(
            "the labels of a review all count, wherever they lie; leave out --minutes"
        )
    patient = labelled_patient(recording, labels, minutes, start.architecture.features)
    personal = personalise(start, patient)
    if personal is start:
        raise FedEcgError(
            "this model's config has no personal training; leave out --model, or give a model"
            " from the default config"
        )
    return personal


def _read(labels: str | Path | None, source: Source, fs: float) -> Beats:
    path = Path(source) if isinstance(source, str | PathLike) else None
    if labels is None and not (path and Path(f"{record_stem(path)}.atr").is_file()):
        raise FedEcgError(
            "the recording has no .atr file beside it; give --labels a table of time_s,class"
            " or a WFDB annotation file, or make labels with `fed-ecg review`"
        )
    return read_labels(labels or "atr", path or Path("recording"), fs)


def _needed_part(recording: Recording, labels: Beats, minutes: float) -> tuple[Recording, Beats]:
    """Leave out the hours of a long recording that follow the labels."""
    check_labels_fit(recording, labels, minutes)
    end = min(60 * minutes, labels.times[-1]) + CONTEXT_SECONDS
    if end >= recording.seconds - 60:
        return recording, labels
    return replace(recording, length=round(end * recording.fs)), labels.between(0, end)
