"""The three files that an analysis leaves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from fed_ecg.analysis.result import Analysis
from fed_ecg.errors import FedEcgError
from fed_ecg.files import write_text
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.formats import WFDB_SIGNAL_FILES
from fed_ecg.recordings.recording import CLASSES
from fed_ecg.reports.beat_table import holds_corrections, is_beat_table, write_beat_table
from fed_ecg.reports.recording_report import recording_report

SUFFIXES = ("fed", "csv", "html")


class OutputFolder:
    """Takes the outputs of several inputs. None replaces another, an input or a person's work."""

    def __init__(self, path: Path, inputs: Sequence[Path]) -> None:
        self.path = path
        self.inputs = list({_identity(file): file for file in inputs}.values())  # each once
        self._taken = {str(file.resolve()).casefold() for file in inputs}

    def write(self, analysis: Analysis) -> list[Path]:
        """Write the outputs under the recording's name, or under name-2 and so on if it is taken."""
        name = analysis.name
        for number in count(2):
            files = {str((self.path / f"{name}.{end}").resolve()).casefold() for end in SUFFIXES}
            table = self.path / f"{name}.csv"
            if not (files & self._taken or holds_corrections(table, analysis.reviewed is None)):
                break
            name = f"{analysis.name}-{number}"
        self._taken |= files
        return write_outputs(replace(analysis, name=name), self.path)


def write_outputs(analysis: Analysis, folder: str | Path) -> list[Path]:
    """Write `<name>.fed`, `<name>.csv` and `<name>.html`, and return their paths."""
    paths = [Path(folder, f"{analysis.name}.{suffix}") for suffix in SUFFIXES]
    annotations, table, page = paths
    try:
        if table.exists() and not is_beat_table(table):  # it may well be the recording itself
            raise FedEcgError(
                f"{table} is no output of ours and would be overwritten;"
                " choose another folder with --out"
            )
        if holds_corrections(table, reviews_too=False):
            raise FedEcgError(f"{table} was edited and would be overwritten; choose another folder")
        write_annotations(annotations, analysis.beats, analysis.fs)
        write_beat_table(analysis, table)
        write_text(page, recording_report(analysis))
    except OSError as error:
        raise FedEcgError(
            f"cannot write to {folder}: {error.strerror}; choose another folder with --out"
        ) from error
    return paths


def summary(analysis: Analysis) -> str:
    """Say in a line what was found."""
    if not len(analysis.beats):
        return "no heartbeats were found; check the electrodes, --lead and the sampling rate"
    counts = zip(np.bincount(analysis.beats.classes), CLASSES, strict=False)
    classes = ", ".join(f"{number:,} {name}" for number, name in counts if number)
    lost = sum(stretch.stop - stretch.start for stretch in analysis.unreadable)
    reasons = ", ".join(sorted({stretch.reason for stretch in analysis.unreadable}))
    unreadable = f"; {lost:,.1f} s unreadable ({reasons})" if lost else ""
    return f"{len(analysis.beats):,} beats ({classes}){unreadable}"


def _identity(file: Path) -> Path:
    """A WFDB record is one input, by whichever of its files it is named."""
    is_part = file.suffix in (".hea", *WFDB_SIGNAL_FILES) and file.with_suffix(".hea").is_file()
    return (file.with_suffix("") if is_part else file).resolve()
