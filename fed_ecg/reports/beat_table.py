"""The beats of an analysis as a table, which reads back as labels."""

import re
from math import isnan
from pathlib import Path

import numpy as np

from fed_ecg.analysis.result import Analysis
from fed_ecg.recordings.recording import CLASSES, Floats
from fed_ecg.summary.trends import beat_intervals

COLUMNS = ("time_s", "class", "confidence", "rr_s", *(f"p_{c}" for c in CLASSES), "reviewed")
BLOCK_ROWS = 2_000
THOUSANDTHS = np.array([f"{number / 1000:.3f}" for number in range(1001)], object)


def write_beat_table(analysis: Analysis, path: Path) -> None:
    """Write one row a beat. `rr_s` is empty after unreadable time or VF."""
    beats, probabilities = analysis.beats, analysis.probabilities.reshape(-1, len(CLASSES))
    reviewed = np.zeros(len(beats), bool) if analysis.reviewed is None else analysis.reviewed
    rr = beat_intervals(beats.times, analysis.unreadable, analysis.named)
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(COLUMNS) + "\n")
        for start in range(0, len(beats), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            own = np.choose(beats.classes[rows], probabilities[rows].T)
            columns = (
                _seconds(beats.times[rows]),
                [CLASSES[index] for index in beats.classes[rows].tolist()],
                _probabilities(np.where(reviewed[rows], 1, own)),
                _seconds(rr[rows]),
                *map(_probabilities, probabilities[rows].T),
                np.where(reviewed[rows], "1", "0").tolist(),
            )
            file.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")


def is_beat_table(path: Path) -> bool:
    """Tell whether a file starts with our columns, however a spreadsheet has saved them."""
    with path.open("rb") as file:
        return {b"time_s", b"class"} <= set(re.findall(rb"\w+", file.read(1024)))


def _seconds(values: Floats) -> list[str]:
    return ["" if isnan(value) else f"{value:.3f}" for value in values.tolist()]


def _probabilities(values: Floats) -> list[str]:
    """A week has millions, and looking them up is much quicker than formatting each."""
    return THOUSANDTHS[np.rint(values.astype(float) * 1000).astype(int)].tolist()
