"""The forms in which the API takes a recording and a model."""

from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model, check_usable, load_model
from fed_ecg.recordings.formats import array_recording, read_recording
from fed_ecg.recordings.limits import check_long_enough
from fed_ecg.recordings.recording import Recording

Source = str | PathLike[str] | Recording | ArrayLike
ModelSource = str | Path | Model | None


def as_recording(source: Source, fs: float | None = None, lead: str | None = None) -> Recording:
    """Open a file, or wrap an array of shape (samples,) or (samples, channels)."""
    if isinstance(source, Recording):
        recording = source
    elif isinstance(source, str | PathLike):
        recording = read_recording(Path(source), fs, lead)
    elif fs is None:
        raise FedEcgError("an array has no sampling rate; pass fs, in Hz")
    else:
        recording = array_recording(source, fs, lead=lead)
    check_long_enough(recording.seconds)
    return recording


def as_model(model: ModelSource) -> Model:
    """Load a model's file, by default the one in the package."""
    return check_usable(model) if isinstance(model, Model) else load_model(model)


def model_name(model: ModelSource) -> str:
    """Name a model for a report."""
    if isinstance(model, Model):
        return f"a model trained on {model.trained_on}"
    return Path(model).name if model else "the packaged model"
