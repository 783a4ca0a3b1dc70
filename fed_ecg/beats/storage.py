"""Signals of any length as plain arrays. A long one lies in a nameless temporary file."""

import mmap
from collections.abc import Iterable
from dataclasses import replace
from tempfile import TemporaryFile, gettempdir

import numpy as np

from fed_ecg.files import writing
from fed_ecg.recordings.gaps import GappedRead
from fed_ecg.recordings.recording import Floats, Recording

MOST_IN_MEMORY = 2**22  # samples; 3 hours of two leads


class _Mapping(mmap.mmap):
    """One whose file holds all that it does, so that its pages may be dropped."""


def in_memory(recording: Recording) -> Recording:
    """Read a short recording once, for the several passes over it. One with gaps stays as it is."""
    is_long = recording.length * len(recording.leads) > MOST_IN_MEMORY
    if is_long or isinstance(recording.read, GappedRead):
        return recording
    samples = recording.read(0, recording.length)
    return replace(recording, read=lambda start, stop: samples[start:stop])


def stored(blocks: Iterable[tuple[int, Floats]], shape: tuple[int, int]) -> Floats:
    """Return float32 (rows, leads) with each block at its row, and 0 where there is none."""
    if shape[0] * shape[1] <= MOST_IN_MEMORY:
        signal = np.zeros(shape, np.float32)
        for row, block in blocks:
            signal[row : row + len(block)] = block
        return signal
    place = f"a temporary file in {gettempdir()} (TMPDIR)"
    with writing(place), TemporaryFile() as file:
        for row, block in blocks:  # through a mapping, a full disk would kill the process
            file.seek(4 * shape[1] * row)
            file.write(block.astype(np.float32).tobytes())
        file.truncate(4 * shape[0] * shape[1])
        return np.ndarray(shape, np.float32, _Mapping(file.fileno(), 0))


def unload(signal: Floats) -> None:
    """Give back the memory of what has been read from a long signal. It stays readable."""
    if isinstance(signal.base, _Mapping) and hasattr(mmap, "MADV_DONTNEED"):
        signal.base.madvise(mmap.MADV_DONTNEED)
