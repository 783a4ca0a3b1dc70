"""A whole recording, from its raw signal to labelled beats."""

from fed_ecg.analysis.classify import beat_classes, beat_probabilities
from fed_ecg.analysis.inputs import ModelSource, Source, as_model, as_recording, model_name
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.cleaning import RATE, clean_recording
from fed_ecg.beats.detection.finder import find_beats
from fed_ecg.model.model import Model
from fed_ecg.recordings.recording import Beats, Floats, Recording
from fed_ecg.recordings.saved_labels import signal_digests


def analyze(
    source: Source, fs: float | None = None, lead: str | None = None, model: ModelSource = None
) -> Analysis:
    """Find and classify the beats of a file, or of an array of samples at `fs` Hz.

    `lead` names the main lead. `model` is a model or its file, by default the one in the package.
    """
    classifier, recording = as_model(model), as_recording(source, fs, lead)
    cleaned = clean_recording(recording)
    found = find_beats(recording, cleaned)
    signal = model_signal(classifier, recording, cleaned)
    probabilities = beat_probabilities(classifier, signal, found.times, found.unreadable)
    classes = beat_classes(cleaned, found.times, probabilities, found.unreadable)
    return Analysis(
        name=recording.name,
        fs=recording.fs,
        leads=recording.leads,
        signal=cleaned,
        beats=Beats(found.times, classes),
        probabilities=probabilities,
        unreadable=found.unreadable,
        model_name=model_name(model),
        origin=signal_digests(recording),
    )


def model_signal(model: Model, recording: Recording, cleaned: Floats) -> Floats:
    """Return the cleaned signal at the rate that the model's features take."""
    rate = model.features.rate
    return cleaned if rate == RATE else clean_recording(recording, rate, model.features.leads)
