"""A person's labels of rhythm: marks in a WFDB annotation file, or a row in a folder's table."""

import csv
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.recording import RhythmLabel

if TYPE_CHECKING:
    from wfdb import Annotation

RHYTHM_OF_MARK = {
    **dict.fromkeys(("AFIB", "AFL", "AF"), "AF"),
    **dict.fromkeys(("VF", "VFIB", "VFL", "["), "VF"),
    **dict.fromkeys(("P", "PM"), "paced"),
    **{"SVTA": "SVT", "VT": "VT", "ASYS": "asystole", "NOISE": "noise"},
}
# The spellings of the PhysioNet/CinC Challenges of 2017 and 2015.
FINDING_OF_CODE = {"n": "normal", "a": "AF", "o": "other", "~": "noisy"}
RHYTHM_OF_ALARM = {
    "asystole": "asystole",
    "bradycardia": "extreme bradycardia",
    "tachycardia": "extreme tachycardia",
    "ventricular_tachycardia": "VT",
    "ventricular_flutter_fib": "VF",
}


def rhythms_of(annotations: "Annotation", fs: float, seconds: float) -> tuple[RhythmLabel, ...]:
    """Return the stretches from each rhythm mark to the next. Without marks, nothing is known."""
    marks = zip(annotations.sample.tolist(), annotations.symbol, annotations.aux_note, strict=True)
    changes = [
        (sample / (annotations.fs or fs), RHYTHM_OF_MARK.get(name, "other"))
        for sample, symbol, note in marks
        if symbol in ("[", "]") or (symbol == "+" and note.startswith("("))
        for name in [note.strip("(\0 ") if symbol == "+" else symbol]
    ]
    if "[" in annotations.symbol:  # brackets say that all before them is something else
        changes.insert(0, (0, "other"))
    return tuple(
        RhythmLabel(start, stop, rhythm)
        for (start, rhythm), (stop, _) in pairwise([*changes, (seconds, "")])
        if stop > start
    )


def read_findings(path: Path) -> dict[str, str]:
    """Read rows of a record's name and N, A, O or ~."""
    return {name: FINDING_OF_CODE[code] for name, code in _rows(path, FINDING_OF_CODE)}


def read_alarms(path: Path) -> dict[str, tuple[str, bool]]:
    """Read rows of a record's name, its alarm's kind, and 1 if that was true."""
    rows = _rows(path, RHYTHM_OF_ALARM, {"0": "", "1": ""})
    return {name: (RHYTHM_OF_ALARM[kind], truth == "1") for name, kind, truth in rows}


def _rows(path: Path, *columns: dict[str, str]) -> list[list[str]]:
    rows = []
    for number, row in enumerate(csv.reader(path.read_text("utf-8-sig").splitlines()), 1):
        if any(cells := [cell.strip() for cell in row]):
            codes = [cell.lower() for cell in cells[1:]]
            if len(codes) != len(columns) or not all(map(dict.__contains__, columns, codes)):
                wanted = ", then ".join(" or ".join(column) for column in columns)
                raise FedEcgError(f"line {number} of {path} must be a record, then {wanted}")
            rows.append([cells[0], *codes])
    return rows
