"""Bring any recording to one rate, without baseline wander or mains hum.

The result is that of SciPy's `resample_poly` and then NeuroKit's `ecg_clean`, and a test holds it to
them. They take seconds to import, which is many times the work on a strip.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import NDArray

from fed_ecg.beats.storage import stored
from fed_ecg.parallel import one_blas_thread, streamed
from fed_ecg.recordings.gaps import is_blank
from fed_ecg.recordings.recording import Floats, Recording

RATE = 180  # Hz; here the mains filter rejects 60 Hz fully and 50 Hz by 26 dB
MAINS = 50  # Hz; the signal is averaged over one cycle, forwards and backwards
LOWEST, ORDER = 0.5, 5  # Hz and order of the Butterworth high-pass, which also runs both ways
EDGE = 18  # samples that it sees beyond each end
MEMORY_SECONDS = 14  # by then it has forgotten an edge
LOBES, KAISER = 10, 5.0  # of the resampling kernel each way, and its window's shape
LARGEST = 1e15  # in any unit; a larger sample counts as missing, since its square might overflow
ROW = 64  # samples that the high-pass takes in one matrix product
BLOCK_SECONDS = 460
EXCERPT_SECONDS = 12  # an excerpt and the silence that keeps its ends apart in a Fourier transform


def clean(
    raw: Floats, fs: float, rate: int = RATE, first: float = 0, count: int | None = None
) -> Floats:
    """Resample and filter (samples, leads). NaN marks a missing sample.

    The result has `count` rows, by default all, of which the first lies at raw sample `first`.
    """
    return filtered(resampled(raw, fs, rate, first, count), rate).T


def clean_recording(recording: Recording, rate: int = RATE, leads: int = 2) -> Floats:
    """Clean a recording of any length, a block at a time. Row `i` lies at `i / rate` seconds."""
    fs, rows = recording.fs, round(recording.seconds * rate)

    def block(span: range) -> tuple[int, Floats]:
        first = max(0, span.start - MEMORY_SECONDS * rate)
        last = min(rows, span.stop + MEMORY_SECONDS * rate)
        start = int(first * fs / rate)
        raw = recording.read(start, min(ceil(last * fs / rate) + 1, recording.length))
        cleaned = clean(raw[:, :leads], fs, rate, first * fs / rate - start, last - first)
        return span.start, cleaned[span.start - first : span.stop - first]

    spans = (
        span
        for span in even_spans(rows, BLOCK_SECONDS * rate)
        if not is_blank(recording, int(span.start * fs / rate), ceil(span.stop * fs / rate))
    )
    with one_blas_thread():
        return stored(streamed(block, spans), (rows, len(recording.leads[:leads])))


def even_spans(length: int, most: int) -> Iterator[range]:
    """Cut a length into the fewest spans of equal size that hold at most `most` each."""
    count = ceil(length / most)
    edges = (index * length // max(count, 1) for index in range(count + 1))
    return (range(*pair) for pair in pairwise(edges))


def resampled(raw: Floats, fs: float, rate: int, first: float, count: int | None) -> Floats:
    """Return (leads, count) centred samples, with straight lines across the missing ones."""
    leads = np.array(raw.T, np.float32, order="C")
    if not (usable := np.abs(leads) < LARGEST).all():
        for lead, known in zip(leads, map(np.flatnonzero, usable), strict=True):
            lead[:] = np.interp(np.arange(len(lead)), known, lead[known]) if len(known) else 0
    leads -= leads.mean(axis=1, keepdims=True)

    # Positions count in 1 / `up` of a raw sample. The kernel's phases repeat every `period` outputs.
    up, down = _ratio(rate / fs)
    count = ceil(len(raw) * up / down) if count is None else count
    period = up * ceil(32 / up)
    starts = np.arange(ceil(count / period))[:, None] * (period // up * down)
    result = np.empty((len(leads), len(starts), period), np.float32)
    for span in even_spans(min(period, count), 128):
        whole, phase = divmod(round(first * up) + span.start * down, up)
        taps, kernels = _kernels(up, down, phase, len(span))
        near = leads.take(starts + whole + taps, axis=1, mode="clip")
        result[..., span.start : span.stop] = near @ kernels
    return result.reshape(len(leads), -1)[:, :count]


def filtered(leads: Floats, rate: int) -> Floats:
    """Take the baseline and the hum out of (leads, samples)."""
    padded = _extended(leads, EDGE)
    padded = _high_passed(_high_passed(padded, rate)[:, ::-1], rate)[:, ::-1]
    smoothing = _smoothing(rate)
    padded = _extended(padded[:, EDGE:-EDGE], len(smoothing) // 2)
    return np.array([np.correlate(lead, smoothing) for lead in padded])


def filtered_excerpt(leads: Floats, rate: int) -> Floats:
    """As `filtered`, for a few seconds of a signal that is taken to go on along its baseline."""
    length, size = leads.shape[1], EXCERPT_SECONDS * rate
    before, after = (
        edge.mean(axis=1, keepdims=True) for edge in (leads[:, :rate], leads[:, -rate:])
    )
    baseline = before + (after - before) / length * np.arange(length, dtype=np.float32)
    return np.fft.irfft(np.fft.rfft(leads - baseline, size) * _gains(rate))[:, :length]


def _high_passed(leads: Floats, rate: int) -> Floats:
    """Run the filter from a steady state, as matrix products over rows of ROW samples.

    What a row leaves for later ones is one number for each pole, which decays from row to row.
    """
    within, leaves, decays, inherits = _high_pass(rate)
    length = leads.shape[1]
    rows = np.zeros((len(leads), ceil(length / ROW), ROW), np.float32)
    np.subtract(leads, leads[:, :1], out=rows.reshape(len(leads), -1)[:, :length])
    left = (rows @ leaves).view(np.complex64)
    for doubling, decay in enumerate(decays):
        left[:, 2**doubling :] += decay * left[:, : -(2**doubling)]
    result = rows @ within
    result[:, 1:] += left.view(np.float32)[:, :-1] @ inherits
    return result.reshape(len(leads), -1)[:, :length]


def _extended(leads: Floats, count: int) -> Floats:
    """Continue each lead past its ends, turned about its end point."""
    steps = np.arange(1, count + 1)
    before = 2 * leads[:, :1] - leads[:, np.minimum(steps[::-1], leads.shape[1] - 1)]
    after = 2 * leads[:, -1:] - leads[:, np.maximum(leads.shape[1] - 1 - steps, 0)]
    return np.concatenate([before, leads, after], axis=1)


@lru_cache(8)
def _high_pass(rate: int) -> tuple[Floats, Floats, NDArray[np.complex64], Floats]:
    """Return the matrices for `_high_passed`, with real and imaginary parts side by side."""
    analogue = np.exp(1j * np.pi * (ORDER + 1 + 2 * np.arange(ORDER)) / (2 * ORDER))
    analogue *= np.tan(np.pi * LOWEST / rate)
    poles, gain = (1 + analogue) / (1 - analogue), 1 / np.prod(1 - analogue).real  # bilinear
    others = np.prod(1 - poles / poles[:, None] + np.eye(ORDER), axis=1)
    residues = gain * (1 - 1 / poles) ** ORDER / others
    powers = poles ** np.arange(ROW + 1)[:, None]
    response = np.append(gain, (powers[1:] @ residues).real)
    within = np.triu(response[np.abs(np.subtract.outer(range(ROW), range(ROW)))])
    leaves = powers[ROW - 1 :: -1].astype(np.complex64).view(np.float32)
    inherits = (powers[1:] * residues).conj().astype(np.complex64).view(np.float32).T
    decays = powers[ROW] ** 2 ** np.arange(ceil(np.log2(MEMORY_SECONDS * rate / ROW)))[:, None]
    return within.astype(np.float32), leaves, decays.astype(np.complex64), inherits


@lru_cache(8)
def _gains(rate: int) -> Floats:
    """Return what `filtered`, which shifts no phase, leaves of each frequency of an excerpt."""
    impulse = np.zeros((1, 4 * EXCERPT_SECONDS * rate), np.float32)
    impulse[0, impulse.size // 2] = 1
    return np.abs(np.fft.rfft(filtered(impulse, rate)[0]))[::4]


@lru_cache(8)
def _smoothing(rate: int) -> Floats:
    cycle = np.full(rate // MAINS, 1 / (rate // MAINS), np.float32)
    return np.convolve(cycle, cycle)


@lru_cache(8)
def _ratio(ratio: float) -> tuple[int, int]:
    return Fraction(ratio).limit_denominator(10_000).as_integer_ratio()


@lru_cache(256)
def _kernels(up: int, down: int, phase: int, count: int) -> tuple[NDArray[np.int_], Floats]:
    """Return the raw samples that `count` outputs draw on, and their weights (samples, count)."""
    kernel = _low_pass(up, down)
    reach, positions = len(kernel) // 2, phase + down * np.arange(count)
    taps = np.arange((phase - reach) // up, (positions[-1] + reach) // up + 1)
    return taps, kernel.take(reach + positions - up * taps[:, None], mode="clip")


@lru_cache(8)
def _low_pass(up: int, down: int) -> Floats:
    lobe = max(up, down)
    offsets = np.arange(-LOBES * lobe, LOBES * lobe + 1)
    kernel = np.sinc(offsets / lobe) * np.kaiser(len(offsets), KAISER)  # its ends are 0
    return (kernel * up / kernel.sum()).astype(np.float32)
