"""Bring any recording to one rate, without baseline wander or mains hum."""

from fractions import Fraction

import numpy as np

from fed_ecg.recordings.recording import Floats, Recording

RATE = 180  # Hz; here NeuroKit's mains filter rejects 60 Hz fully and 50 Hz by 26 dB
BLOCK_SECONDS = 3600
MARGIN_SECONDS = 20  # the high-pass filter has forgotten an edge by then


def clean(signal: Floats, fs: float, rate: int = RATE) -> Floats:
    """Resample (samples, leads) to `rate` and filter each lead with NeuroKit's `ecg_clean`."""
    import neurokit2  # these take seconds, which a run on cached features never pays
    from scipy.signal import resample_poly

    ratio = Fraction(rate / fs).limit_denominator(10_000)
    leads = []
    for lead in signal.T:
        lead = resample_poly(_bridge_gaps(lead), ratio.numerator, ratio.denominator, padtype="edge")
        leads.append(neurokit2.ecg_clean(lead, sampling_rate=rate))
    return np.stack(leads, axis=1, dtype=np.float32)


def clean_recording(recording: Recording, rate: int = RATE, leads: int = 2) -> Floats:
    """Clean a recording of any length, a block at a time. Row `i` lies at `i / rate` seconds."""
    cleaned = np.zeros((round(recording.seconds * rate), len(recording.leads[:leads])), np.float32)
    for second in range(0, int(np.ceil(recording.seconds)), BLOCK_SECONDS):
        start = max(0, round((second - MARGIN_SECONDS) * recording.fs))
        stop = round((second + BLOCK_SECONDS + MARGIN_SECONDS) * recording.fs)
        block = clean(
            recording.read(start, min(stop, recording.length))[:, :leads], recording.fs, rate
        )
        target = cleaned[second * rate : (second + BLOCK_SECONDS) * rate]
        block = block[second * rate - round(start / recording.fs * rate) :][: len(target)]
        target[: len(block)] = block
    return cleaned


def _bridge_gaps(lead: Floats) -> Floats:
    """Centre a lead and draw straight lines across its missing samples."""
    known = np.isfinite(lead)
    if not known.any():
        return np.zeros_like(lead)
    if not known.all():
        lead = np.interp(np.arange(len(lead)), np.flatnonzero(known), lead[known])
    return lead - lead.mean()
