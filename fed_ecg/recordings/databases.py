"""Which records make up a database, or a folder of patients."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import wfdb

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.download import download

# The inter-patient split of MIT-BIH by de Chazal, O'Dwyer and Reilly (2004).
DS1 = (
    *("101", "106", "108", "109", "112", "114", "115", "116", "118", "119", "122"),
    *("124", "201", "203", "205", "207", "208", "209", "215", "220", "223", "230"),
)
DS2 = (
    *("100", "103", "105", "111", "113", "117", "121", "123", "200", "202", "210"),
    *("212", "213", "214", "219", "221", "222", "228", "231", "232", "233", "234"),
)


def mitdb_records(names: Sequence[str], data: Path | None) -> list[Path]:
    """Return MIT-BIH records from `data`, else from FED_ECG_DATA, else from a cached download."""
    folder = Path(data or os.environ.get("FED_ECG_DATA") or download("mitdb", names))
    if not folder.is_dir():
        raise FedEcgError(f"there is no folder {folder}; --data or FED_ECG_DATA names MIT-BIH's")
    return [folder.resolve() / name for name in names]


def folder_records(folder: Path) -> list[Path]:
    """Return each record that has a header or annotations in a folder, or is in its RECORDS."""
    if not folder.is_dir():
        raise FedEcgError(f"there is no folder {folder}; give a folder of annotated WFDB records")
    names = {path.stem for path in folder.glob("[!.]*") if path.suffix.lower() in (".hea", ".atr")}
    if (folder / "RECORDS").is_file():
        listed = set((folder / "RECORDS").read_text(encoding="utf-8-sig").split())
        if absent := sorted(name for name in listed if not (folder / f"{name}.hea").is_file()):
            raise FedEcgError(
                f"record {absent[0]} is missing: {folder / 'RECORDS'} lists it, but there is no"
                f" {absent[0]}.hea; restore the record or take it off the list"
            )
        names |= listed
    names -= {segment for name in names for segment in _segments(folder / name)}
    if not names:
        raise FedEcgError(f"{folder} holds no WFDB record; each needs .hea, .dat and .atr files")
    return [folder.resolve() / name for name in sorted(names)]


def _segments(record: Path) -> list[str]:
    """Return the names of a multi-segment record's parts, which are no patients of their own."""
    with suppress(OSError, ValueError, IndexError):  # reading the record will say what is wrong
        header = wfdb.read_header(record)
        if isinstance(header, wfdb.MultiSegmentHeader):
            return [segment.name for segment in header.segments]
    return []
