"""The beats of an analysis as a table, which reads back as labels."""

import re
from pathlib import Path

import numpy as np

from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.detection.quality import readable_intervals
from fed_ecg.files import replacing
from fed_ecg.recordings.recording import CLASSES

COLUMNS = ("time_s", "class", "confidence", "rr_s", *(f"p_{c}" for c in CLASSES), "reviewed")
BLOCK_ROWS = 10_000


def write_beat_table(analysis: Analysis, path: Path) -> None:
    """Write one row a beat. `rr_s` is empty after an unreadable stretch."""
    beats, probabilities = analysis.beats, analysis.probabilities.reshape(-1, len(CLASSES))
    reviewed = np.zeros(len(beats)) if analysis.reviewed is None else analysis.reviewed
    confidence = np.where(reviewed, 1, probabilities[np.arange(len(beats)), beats.classes])
    rr = readable_intervals(beats.times, analysis.unreadable)
    columns = (beats.times, beats.classes, confidence, rr, probabilities, reviewed)
    line = "%.3f,%s" + ",%.3f" * (2 + len(CLASSES)) + ",%d\n"
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(",".join(COLUMNS) + "\n")
        for start in range(0, len(beats), BLOCK_ROWS):
            rows = np.column_stack([column[start : start + BLOCK_ROWS] for column in columns])
            text = "".join(line % (t, CLASSES[int(c)], *rest) for t, c, *rest in rows.tolist())
            file.write(text.replace("nan", ""))


def is_beat_table(path: Path) -> bool:
    """Tell whether a file starts with our columns, however a spreadsheet has saved them."""
    with path.open("rb") as file:
        return {b"time_s", b"class"} <= set(re.findall(rb"\w+", file.read(1024)))
