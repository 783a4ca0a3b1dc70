"""The public databases, as recordings with whatever labels each has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import wfdb

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.annotations import beats_of, read_annotations
from fed_ecg.recordings.databases import database_folder
from fed_ecg.recordings.recording import Alarm, Cover, Labels, Recording, RhythmLabel
from fed_ecg.recordings.rhythm_labels import read_alarms, read_findings, rhythms_of
from fed_ecg.recordings.wfdb_records import read_wfdb

Labelled = tuple[Recording, Labels]

NO_LABELS = Labels(np.empty(0), np.empty(0, int))
ALARM_AT, BEFORE_ALARM = 300, 60  # seconds: into a whole record of the Challenge, and that we read


def read_database(name: str, data: Path | None, records: Sequence[str] = ()) -> list[Labelled]:
    """Open some or all records of one of DATABASES."""
    folder = database_folder(name, data)
    if name == "strips":
        findings = read_findings(_table(folder, "REFERENCE.csv")).items()
        return [(read_wfdb(folder / key), replace(NO_LABELS, finding=x)) for key, x in findings]
    if name == "alarms":
        alarms = read_alarms(_table(folder, "ALARMS")).items()
        return [_before_alarm(read_wfdb(folder / key), *alarm) for key, alarm in alarms]
    labelled = []
    for path in [folder / record for record in records] or _records(folder):
        recording = read_wfdb(path)
        labels = _annotated(path, recording.fs, recording.seconds)
        if name == "cudb" or not len(labels):  # cudb marks every beat N, whatever it is
            labels = replace(NO_LABELS, rhythms=labels.rhythms)
        labelled.append((recording, labels))
    return labelled


def read_timings(name: str, data: Path | None) -> list[Labels]:
    """Read the beats and rhythms of a database without its signals. These mark all of their AF."""
    timings = []
    for path in _records(database_folder(f"timings/{name}", data)):
        labels = _annotated(path, wfdb.read_header(path).fs, None)
        unmarked = (RhythmLabel(0, labels.times[-1] + 1, "other"),)
        timings.append(replace(labels, rhythms=labels.rhythms or unmarked))
    return timings


def _annotated(record: Path, fs: float, seconds: float | None) -> Labels:
    annotations = read_annotations(record.with_name(f"{record.name}.atr"))
    beats = beats_of(annotations, fs)
    rhythms = rhythms_of(annotations, fs, seconds or beats.times[-1] + 1)
    return Labels(beats.times, beats.classes, Cover.RECORDING, rhythms=rhythms)


def _before_alarm(recording: Recording, rhythm: str, is_true: bool) -> Labelled:
    stop = min(recording.length, round(ALARM_AT * recording.fs))
    start = max(0, stop - round(BEFORE_ALARM * recording.fs))
    part = replace(
        recording, length=stop - start, read=lambda a, b: recording.read(start + a, start + b)
    )
    return part, replace(NO_LABELS, alarm=Alarm(part.seconds, rhythm, is_true))


def _records(folder: Path) -> list[Path]:
    return [path.with_suffix("") for path in sorted(folder.glob("*.atr"))]


def _table(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise FedEcgError(f"{folder} has no {name}; put the database's own there")
    return folder / name
