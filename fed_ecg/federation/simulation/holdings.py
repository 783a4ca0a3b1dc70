"""What each simulated client holds, as a user's folder lays it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from fed_ecg.errors import FedEcgError
from fed_ecg.progress import log
from fed_ecg.recordings.annotated import is_annotated
from fed_ecg.recordings.folders import HIDDEN, Filed, recordings_in


@dataclass(frozen=True)
class Holding:
    """One client's recordings. A patient has one, and is scored on its last minutes."""

    name: str
    files: list[Filed]
    is_patient: bool = False


HOLDING = TypeAdapter(Holding)  # to and from the JSON that a client is sent


def clients_in(folder: Path, lead: str | None) -> list[Holding]:
    """Make a client of each recording in a folder, and of each subfolder that has any."""
    loose, subfolders = _grouped(folder)
    singles = [Holding(file.path.stem, [file], is_annotated(file, lead)) for file in loose]
    return _well_named(folder, singles + subfolders)


def sites_in(folder: Path) -> list[Holding]:
    """Make a client of each subfolder."""
    loose, sites = _grouped(folder)
    if not sites:
        raise FedEcgError(
            f"{folder} has no subfolder with recordings; give each site one, or use --clients to"
            " make a client of each recording"
        )
    if loose:
        log.warning(f"Passing over what lies in no site's subfolder, such as {loose[0].path}")
    names = {path.name for path in folder.iterdir() if path.is_dir()} - {x.name for x in sites}
    if empty := sorted(name for name in names if not HIDDEN.fullmatch(name.lower())):
        raise FedEcgError(
            f"site {folder / empty[0]} holds no recording of its own; put WFDB, EDF, BDF or text"
            f" files there, or move it out of {folder}"
        )
    return _well_named(folder, sites)


def _grouped(folder: Path) -> tuple[list[Filed], list[Holding]]:
    """Return the recordings right in a folder, and those under each of its subfolders."""
    folder, loose, below = folder.resolve(), list[Filed](), dict[str, list[Filed]]()
    for file in recordings_in(folder):
        first, *rest = file.path.relative_to(folder).parts
        (below.setdefault(first, []) if rest else loose).append(file)
    return loose, [Holding(name, files) for name, files in below.items()]


def _well_named(folder: Path, clients: Sequence[Holding]) -> list[Holding]:
    """Sort clients by name. Each names a model's file, on a disk that may ignore letter case."""
    taken = {"public": "the public model", "shared": "the shared model"}
    for client in clients:
        if other := taken.get(client.name.lower()):
            raise FedEcgError(
                f"{folder / client.name} would share its model's file name with {other}; rename it"
            )
        taken[client.name.lower()] = f"another client, {client.name}"
    return sorted(clients, key=lambda client: client.name)
