"""Which records make up a database, or a folder of patients."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import wfdb

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.download import VERSION, download, download_archive

# The inter-patient split of MIT-BIH by de Chazal, O'Dwyer and Reilly (2004).
DS1 = (
    *("101", "106", "108", "109", "112", "114", "115", "116", "118", "119", "122"),
    *("124", "201", "203", "205", "207", "208", "209", "215", "220", "223", "230"),
)
DS2 = (
    *("100", "103", "105", "111", "113", "117", "121", "123", "200", "202", "210"),
    *("212", "213", "214", "219", "221", "222", "228", "231", "232", "233", "234"),
)
PACED = ("102", "104", "107", "217")  # in neither half


class Database(NamedTuple):
    """What we take of a database on PhysioNet: files of its records, or else an archive."""

    physionet: str
    kinds: tuple[str, ...] = ("hea", "dat", "atr")
    records: tuple[str, ...] = ()  # by default, those that its RECORDS lists
    archive: str | None = None  # the stem of a zip file, and the folder within it
    labels: str | None = None  # beside the archive, and newer than those in it


DATABASES = {  # by their folder among a user's databases
    **{name: Database(name) for name in ("mitdb", "svdb", "vfdb", "cudb")},
    "noise": Database("nstdb", ("hea", "dat"), ("bw", "em", "ma")),
    "strips": Database("challenge-2017", archive="training2017", labels="REFERENCE-v3.csv"),
    "alarms": Database("challenge-2015", archive="training"),
    **{
        f"timings/{name}": Database(name, ("hea", "atr"))
        for name in ("ltafdb", "nsrdb", "incartdb", "edb")
    },
}


def database_folder(name: str, data: Path | None = None) -> Path:
    """Return the folder that holds a public database's records.

    Parameters
    ----------
    name
        A key of DATABASES, such as "strips" or "timings/ltafdb", or its name on PhysioNet.
    data
        A folder of databases, each under either name, and laid out flat or as on PhysioNet.
        Without it, the database is downloaded to the cache once.

    Raises
    ------
    FedEcgError
        If the name is unknown, `data` lacks the database, or the download fails.
    """
    local = next((key for key, each in DATABASES.items() if name in (key, each.physionet)), None)
    if local is None:
        raise FedEcgError(f"there is no database {name!r}; choose from {', '.join(DATABASES)}")
    database = DATABASES[local]
    if data is not None:
        return _find(data, local, database)
    if database.archive:
        return download_archive(database.physionet, database.archive, database.labels)
    return _download_records(database, database.records or _listed(database))


def mitdb_records(names: Sequence[str], data: Path | None) -> list[Path]:
    """Return MIT-BIH records from `data`, else from FED_ECG_DATA, else from a cached download.

    Either may name MIT-BIH's own folder, or a folder of databases.
    """
    folder = Path(
        data or os.environ.get("FED_ECG_DATA") or _download_records(DATABASES["mitdb"], names)
    )
    if not folder.is_dir():
        raise FedEcgError(f"there is no folder {folder}; --data or FED_ECG_DATA names MIT-BIH's")
    if not _has_records(folder):
        with suppress(FedEcgError):  # reading a record will say that it is missing
            folder = database_folder("mitdb", folder)
    return [folder.resolve() / name for name in names]


def databases_at(data: Path | None) -> Path | None:
    """Return the folder of databases that `data` or FED_ECG_DATA is, or has MIT-BIH's folder in."""
    if not (named := data or os.environ.get("FED_ECG_DATA")):
        return None
    folder = Path(os.path.abspath(named))  # noqa: PTH100  # what lies beside a link counts
    return folder.parents[folder.name == VERSION] if _has_records(folder) else folder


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


def _find(data: Path, local: str, database: Database) -> Path:
    for name, version in product((local, database.physionet), ("", VERSION)):
        for folder in (data / name / version, data / name / version / (database.archive or "")):
            if _has_records(folder):
                return folder.resolve()
    raise FedEcgError(
        f"{data} has no records in {local}/; put PhysioNet's {database.physionet} there, or leave"
        " out --data to download it"
    )


def _has_records(folder: Path) -> bool:
    return any(folder.glob("*.hea"))


def _listed(database: Database) -> list[str]:
    listing = download(database.physionet, ["RECORDS"]) / "RECORDS"
    return [Path(name).name for name in listing.read_text(encoding="utf-8").split()]


def _download_records(database: Database, records: Sequence[str]) -> Path:
    names = [f"{record}.{kind}" for record in records for kind in database.kinds]
    return download(database.physionet, names)


def _segments(record: Path) -> list[str]:
    """Return the names of a multi-segment record's parts, which are no patients of their own."""
    with suppress(OSError, ValueError, IndexError):  # reading the record will say what is wrong
        header = wfdb.read_header(record)
        if isinstance(header, wfdb.MultiSegmentHeader):
            return [segment.name for segment in header.segments]
    return []
