"""A few of a patient's beats, kept for the report of a run."""

import json
from pathlib import Path

import numpy as np

from fed_ecg.files import write_text
from fed_ecg.recordings.recording import CLASSES, Beats, Integers, Recording

SECONDS = np.linspace(-0.4, 0.5, 110)
EACH = 3


def write_example_beats(path: Path, recording: Recording, found: Beats, truth: Integers) -> None:
    """Write the main lead around a few beats of each pair of true and called class, such as `SN`."""
    lead = np.nan_to_num(recording.read(0, recording.length)[:, 0])
    examples = {}
    for true, called in np.unique(np.column_stack([truth, found.classes]), axis=0):
        times = found.times[(truth == true) & (found.classes == called)]
        times = times[:: max(1, len(times) // EACH)][:EACH]
        waves = lead.take(
            np.rint((times[:, None] + SECONDS) * recording.fs).astype(int), mode="clip"
        )
        waves = (waves - np.median(waves, axis=1, keepdims=True)) / (np.ptp(waves) or 1)
        examples[CLASSES[true] + CLASSES[called]] = np.rint(100 * waves).astype(int).tolist()
    write_text(path, json.dumps(examples))
