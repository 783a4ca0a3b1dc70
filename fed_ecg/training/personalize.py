"""A patient's own model, from their labelled minutes."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model, ModelSource, as_model
from fed_ecg.recordings.formats import Source, as_recording
from fed_ecg.recordings.labels import read_labels
from fed_ecg.recordings.recording import Beats, Cover, Labels, Recording
from fed_ecg.recordings.wfdb_records import record_stem
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.labelling import check_labels_fit, usable_labels
from fed_ecg.training.patient import train_personal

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

    Parameters
    ----------
    source : path or array_like
        A recording's file, or samples of shape (samples,) or (samples, leads) in any unit.
    labels : str, path or Beats, optional
        An annotator such as "atr" (the default), a WFDB annotation file, a table of
        `time_s,class`, the labels that `review` saved, or beats with times in seconds. They may
        cover some beats, some stretches or the whole recording.
    minutes : float, optional
        Only the labels of the first `minutes` count: 5 by default, and all if it is `math.inf`.
        Those that `review` saved all count.
    model : Model or path, optional
        The model to start from, by default the one in the package.
    fs : float, optional
        The sampling rate in Hz. An array needs it, and so does a file that states none.
    lead : str, optional
        The name of the main lead.

    Returns
    -------
    Model
        A new model, for `analyze`, `Monitor` and `save_model`.

    Raises
    ------
    FedEcgError
        If a file can't be read, the labels don't fit the recording or mark a few ectopic beats
        only, or the model's config has no personal training.

    Notes
    -----
    This is step d of patent CN113095238B, with the schedule that the model carries. Unlike the
    patent, a `default` model also learns from remixes of the labelled beats, and from its own sure
    calls in up to 30 minutes after them. Labels of scattered beats train no network: they fit a
    linear correction to its logits.
    """
    if minutes is not None and not minutes > 0:
        raise FedEcgError(f"--minutes is {minutes:g}; give a number above 0")
    start, recording = as_model(model), as_recording(source, fs, lead)
    if not isinstance(labels, Beats):
        labels = _read(labels, source, recording.fs)
    elif not isinstance(labels, Labels):
        labels = Labels(labels.times, labels.classes)
    if labels.cover is not Cover.BEATS:
        recording, labels = _needed_part(recording, labels, minutes or MINUTES)
    elif minutes and 60 * minutes <= labels.times[-1]:
        raise FedEcgError(
            "the labels of a review all count, wherever they lie; leave out --minutes"
        )
    labels = usable_labels(recording, labels, minutes or MINUTES)
    personal = train_personal(
        start, LabelledRecording(recording, labels, start.architecture.features)
    )
    if personal is start:
        raise FedEcgError(
            "this model's config has no personal training; leave out --model, or give a model"
            " from the default config"
        )
    return personal


def _read(labels: str | Path | None, source: Source, fs: float) -> Labels:
    path = Path(source) if isinstance(source, str | PathLike) else None
    if labels is None and not (path and Path(f"{record_stem(path)}.atr").is_file()):
        raise FedEcgError(
            "the recording has no .atr file beside it; give --labels a table of time_s,class"
            " or a WFDB annotation file, or make labels with `fed-ecg review`"
        )
    return read_labels(labels or "atr", path or Path("recording"), fs)


def _needed_part(recording: Recording, labels: Labels, minutes: float) -> tuple[Recording, Labels]:
    """Leave out the hours of a long recording that follow the labels."""
    check_labels_fit(recording, labels, minutes)
    end = min(60 * minutes, labels.times[-1]) + CONTEXT_SECONDS
    if end >= recording.seconds - 60:
        return recording, labels
    return replace(recording, length=round(end * recording.fs)), labels.between(0, end)
