"""Open a recording in any format that we know, importing only that format's library."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fed_ecg.errors import FedEcgError
from fed_ecg.files import WriteError, is_file
from fed_ecg.recordings.edf import read_edf
from fed_ecg.recordings.leads import choose_leads
from fed_ecg.recordings.recording import (
    RATE_TOLERANCE,
    Floats,
    Recording,
    check_length,
    check_long_enough,
    check_rate,
)
from fed_ecg.recordings.wfdb_records import read_wfdb, record_stem

Reader = Callable[[Path, str | None], Recording]

# By suffix. Any other file is read as text.
READERS: dict[str, Reader] = {
    ".hea": read_wfdb,
    ".edf": read_edf,
    ".bdf": read_edf,
    ".rec": read_edf,
}
WFDB_SIGNAL_FILES = (".dat", ".mat")
Source = str | PathLike[str] | Recording | ArrayLike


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


def read_recording(path: Path, fs: float | None = None, lead: str | None = None) -> Recording:
    """Open a WFDB record, an EDF or BDF file, or delimited text.

    `fs` is needed if the file doesn't give its rate, and must agree with it if it does. `lead`
    names the main lead, in place of the rule in `choose_leads`.
    """
    if fs is not None:
        check_rate(fs)
    suffix = path.suffix.lower()
    has_header = bool(path.name) and is_file(f"{record_stem(path)}.hea")
    try:
        if has_header and (suffix in WFDB_SIGNAL_FILES or record_stem(path) == path):
            recording = read_wfdb(path, lead)
        elif not path.is_file():
            cause = "is a folder or a pipe" if path.exists() else "does not exist"
            raise FedEcgError(f"{path} {cause}; name a recording's file")
        elif suffix in WFDB_SIGNAL_FILES and _is_binary(path):
            raise FedEcgError(f"{path} needs its WFDB header; put {path.stem}.hea beside it")
        elif suffix in READERS:
            recording = READERS[suffix](path, lead)
        else:
            from fed_ecg.recordings.text.reader import read_text  # which imports pandas

            recording = read_text(path, lead, fs)
    except WriteError:
        raise
    except OSError as error:
        raise FedEcgError(f"cannot read {path}: {error.strerror}; check the file") from error
    if fs is not None and abs(fs / recording.fs - 1) > RATE_TOLERANCE:
        raise FedEcgError(
            f"--fs {fs:g} contradicts the file's own rate of {recording.fs:g} Hz; leave out --fs"
        )
    return _checked(recording)


def array_recording(
    signal: ArrayLike,
    fs: float,
    name: str = "recording",
    leads: Sequence[str] | None = None,
    lead: str | None = None,
) -> Recording:
    """Wrap samples of shape (samples,) or (samples, channels). Unnamed channels count as ECG."""
    try:
        samples = np.asarray(signal, np.float32)
    except (TypeError, ValueError) as error:
        raise FedEcgError(f"the signal must be an array of numbers ({error})") from error
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or 0 < len(samples) < samples.shape[1] or not samples.shape[1]:
        raise FedEcgError(f"the signal's shape is {samples.shape}; pass (samples, channels)")
    names = leads or [f"ECG{index + 1}" for index in range(samples.shape[1])]
    if len(names) != samples.shape[1]:
        raise FedEcgError(f"{samples.shape[1]} channels have {len(names)} names; name each once")
    chosen = choose_leads(names, lead)

    def read(start: int, stop: int) -> Floats:
        block = samples[start:stop].take(chosen, axis=1)
        block[np.isinf(block)] = np.nan
        return block

    return _checked(Recording(name, float(fs), tuple(names[c] for c in chosen), len(samples), read))


def _checked(recording: Recording) -> Recording:
    check_rate(recording.fs)
    check_length(recording.seconds)
    return recording


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return min(file.read(4096), default=32) < ord("\t")
