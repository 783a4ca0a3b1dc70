"""The three files that an analysis leaves."""

from pathlib import Path

from fed_ecg.analysis.result import Analysis
from fed_ecg.errors import FedEcgError
from fed_ecg.files import write_text
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.reports.beat_table import is_beat_table, write_beat_table
from fed_ecg.reports.recording_report import recording_report


def write_outputs(analysis: Analysis, folder: Path) -> list[Path]:
    """Write `<name>.fed`, `<name>.csv` and `<name>.html`, and return their paths."""
    paths = [folder / f"{analysis.name}.{suffix}" for suffix in ("fed", "csv", "html")]
    annotations, table, page = paths
    try:
        if table.exists() and not is_beat_table(table):  # it may well be the recording itself
            raise FedEcgError(
                f"{table} is no output of ours and would be overwritten;"
                " choose another folder with --out"
            )
        write_annotations(annotations, analysis.beats, analysis.fs)
        write_beat_table(analysis, table)
        write_text(page, recording_report(analysis))
    except OSError as error:
        raise FedEcgError(
            f"cannot write to {folder}: {error.strerror}; choose another folder with --out"
        ) from error
    return paths
