"""A recording with its reference annotations, split into a training and a test part."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fed_ecg.cache import digest
from fed_ecg.config import Patients
from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.annotations import annotations_of, beats_of, read_annotations
from fed_ecg.recordings.folders import Filed
from fed_ecg.recordings.labels import HOLE
from fed_ecg.recordings.recording import Beats, Cover, Labels, Recording
from fed_ecg.recordings.wfdb_records import read_wfdb

if TYPE_CHECKING:
    import wfdb


@dataclass(frozen=True)
class AnnotatedRecord:
    recording: Recording
    annotations: wfdb.Annotation
    beats: Beats

    @property
    def labels(self) -> Labels:
        return Labels(self.beats.times, self.beats.classes, Cover.RECORDING)

    def test_span(self, settings: Patients) -> range:
        """Return the samples of the last Y minutes, having checked that the record suits X and Y."""
        name, fs, length = self.recording.name, self.recording.fs, self.recording.length
        lasts = f"record {name} lasts {length / fs / 60:.1f} minutes"
        start = training_end = round(settings.train_minutes * 60 * fs)
        if training_end >= length:
            raise FedEcgError(
                f"{lasts}, no more than train_minutes (X) = {settings.train_minutes:g}"
            )
        if settings.test_from_minute is not None:
            start = round(settings.test_from_minute * 60 * fs)
        if settings.test_minutes is not None:
            start = length - round(settings.test_minutes * 60 * fs)
        if start < training_end:
            raise FedEcgError(
                f"{lasts}, so its first train_minutes (X) = {settings.train_minutes:g} and its last"
                f" test_minutes (Y) = {settings.test_minutes:g} overlap; lower one of them"
            )
        for part, first, last in (("training", 0, training_end), ("test", start, length)):
            if last and not len(self.beats.between(first / fs, last / fs)):
                raise FedEcgError(f"{lasts} and has no annotated beat in its {part} minutes")
        return range(start, length)


def filed(record: Path) -> Filed:
    """Describe a database's record, whose signal is in a `.dat` file, without listing its folder."""
    header, signal, labels = (Path(f"{record}.{kind}") for kind in ("hea", "dat", "atr"))
    states = [path.stat() for path in (header, signal, labels) if path.is_file()]
    return Filed(header, digest(record, [(x.st_size, x.st_mtime_ns) for x in states]), (labels,))


def is_annotated(file: Filed, lead: str | None = None) -> bool:
    """Tell whether a recording's beats are labelled to its end."""
    recording, labels = file.open(lead=lead)
    # A WFDB annotator marks every beat, though it may start late or leave noise out.
    reaches_end = _is_wfdb(file) and (labels.times > recording.seconds - 2 * HOLE).any()
    return bool(labels.cover is Cover.RECORDING or reaches_end)


def open_annotated(file: Filed, lead: str | None = None) -> AnnotatedRecord:
    """Open a recording of any format that `is_annotated`."""
    if _is_wfdb(file):  # its marks of noise and VF count in scoring
        return read_annotated(file.path.with_suffix(""), lead)
    recording, labels = file.open(lead=lead)
    beats = Beats(labels.times, labels.classes)
    return AnnotatedRecord(recording, annotations_of(beats, recording.fs), beats)


def read_annotated(record: Path, lead: str | None = None) -> AnnotatedRecord:
    """Open a WFDB record and its `.atr` file."""
    recording = read_wfdb(record, lead)
    annotations = read_annotations(record.with_name(f"{record.name}.atr"))
    beats = beats_of(annotations, recording.fs)
    if not len(beats):
        raise FedEcgError(f"record {record} is not annotated: its .atr file marks no beat")
    if beats.times[-1] > recording.seconds + 1:
        raise FedEcgError(
            f"record {record} is truncated: its annotations go on after its signal ends"
        )
    return AnnotatedRecord(recording, annotations, beats)


def _is_wfdb(file: Filed) -> bool:
    """Tell whether a header and its `.atr` say all about a recording."""
    has_atr_alone = file.label_files == (file.path.with_suffix(".atr"),)
    return file.path.suffix == ".hea" and has_atr_alone and not file.alarm
