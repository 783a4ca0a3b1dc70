"""The public databases, as recordings with whatever labels each has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import wfdb

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.annotations import beats_of, read_annotations
from fed_ecg.recordings.databases import database_folder
from fed_ecg.recordings.labels import NO_LABELS, Labelled, merged_labels
from fed_ecg.recordings.recording import Cover, Labels, RhythmLabel
from fed_ecg.recordings.rhythm_labels import before_alarm, read_alarms, read_findings, rhythms_of
from fed_ecg.recordings.wfdb_records import read_wfdb

__all__ = ["NO_LABELS", "Labelled", "read_database", "read_timings"]


def read_database(name: str, data: Path | None, records: Sequence[str] = ()) -> list[Labelled]:
    """Open some or all records of one of DATABASES.

    Unlike `recordings_in`, it keeps a table's order, on which a seeded training depends, and it
    touches no record but those asked for.
    """
    folder = database_folder(name, data)
    if name == "strips":
        findings = read_findings(_table(folder, "REFERENCE.csv")).items()
        return [(read_wfdb(folder / key), replace(NO_LABELS, finding=x)) for key, x in findings]
    if name == "alarms":
        alarms = read_alarms(_table(folder, "ALARMS")).items()
        return [before_alarm(read_wfdb(folder / key), NO_LABELS, *alarm) for key, alarm in alarms]
    labelled = []
    for path in [folder / record for record in records] or _records(folder):
        recording = read_wfdb(path)
        labelled.append((recording, merged_labels([Path(f"{path}.atr")], recording)))
    return labelled


def read_timings(name: str, data: Path | None) -> list[Labels]:
    """Read the beats and rhythms of a database without its signals. These mark all of their AF."""
    timings = []
    for path in _records(database_folder(f"timings/{name}", data)):
        annotations, fs = read_annotations(Path(f"{path}.atr")), wfdb.read_header(path).fs
        beats = beats_of(annotations, fs)
        end = beats.times[-1] + 1
        rhythms = rhythms_of(annotations, fs, end) or (RhythmLabel(0, end, "other"),)
        timings.append(Labels(beats.times, beats.classes, Cover.RECORDING, rhythms=rhythms))
    return timings


def _records(folder: Path) -> list[Path]:
    return [path.with_suffix("") for path in sorted(folder.glob("*.atr"))]


def _table(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise FedEcgError(f"{folder} has no {name}; put the database's own there")
    return folder / name
