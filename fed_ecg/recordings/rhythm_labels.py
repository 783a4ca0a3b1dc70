"""A person's labels of rhythm: marks in a WFDB annotation file, or a row in a folder's table."""

import re
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.leads import words
from fed_ecg.recordings.recording import Alarm, Labels, Recording, RhythmLabel
from fed_ecg.recordings.text.tables import find_separator, read_lines, split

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
TRUTH_OF_CODE = {"1": "true", "0": "false"}
ALARM_AT, BEFORE_ALARM = 300, 60  # seconds: into a whole record of the Challenge, and that we read
NAME_COLUMN = {"record", "recording", "name", "file", "filename", "id"}  # words of its heading


def rhythms_of(annotations: Annotation, fs: float, seconds: float) -> tuple[RhythmLabel, ...]:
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
    """Read rows of a record's name and N, A, O or ~, or the finding in full."""
    return {name: finding for name, (finding,) in _rows(path, FINDING_OF_CODE).items()}


def read_alarms(path: Path) -> dict[str, tuple[str, bool]]:
    """Read rows of a record's name, its alarm's kind, and 1 if that was true."""
    rows = _rows(path, RHYTHM_OF_ALARM, TRUTH_OF_CODE)
    return {name: (rhythm, truth == "true") for name, (rhythm, truth) in rows.items()}


def before_alarm(
    recording: Recording, labels: Labels, rhythm: str, is_true: bool
) -> tuple[Recording, Labels]:
    """Cut a recording and its labels to the minute that ends with its alarm."""
    stop = min(recording.length, round(ALARM_AT * recording.fs))
    start = max(0, stop - round(BEFORE_ALARM * recording.fs))
    first, last = start / recording.fs, stop / recording.fs
    part = replace(
        recording,
        length=stop - start,
        read=lambda a, b: recording.read(start + a, start + b),
        start=recording.start and recording.start + timedelta(seconds=first),
    )
    labels, not_beats = labels.between(first, last), labels.not_beats
    return part, replace(
        labels,
        times=labels.times - first,
        not_beats=not_beats[(not_beats >= first) & (not_beats < last)] - first,
        rhythms=tuple(
            RhythmLabel(max(since, first) - first, min(until, last) - first, name)
            for since, until, name in labels.rhythms
            if since < last and until > first
        ),
        alarm=Alarm(part.seconds, rhythm, is_true),
    )


def _rows(path: Path, *columns: dict[str, str]) -> dict[str, list[str]]:
    """Return what each record's cells mean. Titles and a header are passed over, as notes are."""
    lines, rows = read_lines(path), dict[str, list[str]]()
    separator, name_column = find_separator(lines), 0
    wanted = "a record, then " + ", then ".join(" or ".join(column) for column in columns)
    for number, line in enumerate(lines, 1):
        if not (cells := split(line.strip(), separator)) or cells[0].startswith("#"):
            continue
        name, others = (
            "".join(cells[name_column:][:1]),
            cells[:name_column] + cells[name_column + 1 :],
        )
        meanings = list(filter(None, map(_meaning, others, columns, strict=False)))
        if not name or len(meanings) < len(columns):
            if rows or (heading := _name_heading(cells)) is None:
                raise FedEcgError(f"line {number} of {path} must be {wanted}")
            name_column = heading
        elif rows.setdefault(name, meanings) != meanings:
            raise FedEcgError(f"line {number} of {path} labels {name} differently; keep one row")
    if not rows:
        raise FedEcgError(f"{path} labels no record; each line must be {wanted}")
    return rows


def _name_heading(cells: list[str]) -> int | None:
    """Return the column of names that a title or header implies, or None if the line is neither."""
    if len(cells) == 1 or NAME_COLUMN.intersection(words(cells[0])):
        return 0
    return next(
        (i for i, cell in enumerate(cells) if set() < set(words(cell)) <= NAME_COLUMN), None
    )


def _meaning(cell: str, column: dict[str, str]) -> str | None:
    """A cell holds one of a column's codes, or what that stands for."""
    spelt = {_plain(text): meaning for code, meaning in column.items() for text in (code, meaning)}
    return spelt.get(_plain(cell))


def _plain(text: str) -> str:
    return re.sub(r"[\s_/-]|[.,]0+$|([.,]0+)?e\+?0+$", "", text.lower())
