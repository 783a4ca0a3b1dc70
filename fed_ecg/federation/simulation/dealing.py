"""The benchmark's sites: the public databases, dealt out as unequally as real sites hold data."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.databases import database_folder
from fed_ecg.recordings.folders import Filed, recordings_in

DATABASES_OF = {"clinic": ("strips",), "lab": ("svdb",), "ward": ("vfdb", "cudb", "alarms")}
TASKS_OF = {"clinic": ("strips",), "lab": ("beats",), "ward": ("rhythms", "alarms")}
SIZES = {  # of each kind of site, against each other
    "clinic": (12, 10, 8, 7, 6, 5, 5, 4, 3, 3, 2),
    "lab": (11, 7, 5, 3),
    "ward": (3, 2, 1),
}
# One more of each of two kinds has never labelled a rhythm, but should learn it from the others.
WITHOUT_AF, WITHOUT_VF, THEIR_SIZES = "clinic-no-af", "ward-no-vf", {"clinic": 5, "ward": 2}
LACKING = {WITHOUT_AF: "AF_f1", WITHOUT_VF: "VF_f1"}  # the figure that shows whether it has
TESTED = 3  # one in so many recordings of each database goes to no site

Databases = Mapping[str, Sequence[Filed]]


class Deal(NamedTuple):
    sites: dict[str, list[Filed]]  # a site's name starts with its kind
    tests: dict[str, list[Filed]]  # by the kind of site whose task they are


def read_databases(data: Path | None, most: int | None = None) -> Databases:
    """List the first recordings of each database in a folder of them, or else in the cache."""
    names = [name for some in DATABASES_OF.values() for name in some]
    try:
        folders = {name: database_folder(name, data) for name in names}
    except FedEcgError as error:
        if data and os.environ.get("FED_ECG_DATA"):
            raise FedEcgError(f"{error}, with FED_ECG_DATA unset") from error
        raise
    return {  # PhysioNet keeps older versions of records in subfolders
        name: [file for file in recordings_in(folder) if file.path.parent == folder][:most]
        for name, folder in folders.items()
    }


def kind_of(site: str) -> str:
    return site.partition("-")[0]


def deal(databases: Databases) -> Deal:
    """Deal the recordings out, in the same way for every config and seed."""
    dealt = Deal({}, {})
    for kind, names in DATABASES_OF.items():
        for name in names:
            files = databases[name]
            dealt.tests.setdefault(kind, []).extend(files[::TESTED])
            rest = [file for index, file in enumerate(files) if index % TESTED]
            for site, some in _dealt(kind, rest).items():
                dealt.sites.setdefault(site, []).extend(some)
    return Deal(dict(sorted(dealt.sites.items())), dealt.tests)


def _dealt(kind: str, files: list[Filed]) -> dict[str, list[Filed]]:
    files, sizes = [files[i] for i in np.random.default_rng(0).permutation(len(files))], SIZES[kind]
    sites = {}
    if size := THEIR_SIZES.get(kind):
        # Stretches of rhythm come from patients with VF, so only alarms can go to such a ward.
        suitable = [file for file in files if file.finding not in (None, "AF")]
        suitable += [file for file in files if file.alarm and file.alarm[0] != "VF"]
        own = suitable[: len(files) * size // (size + sum(sizes))]
        sites[WITHOUT_AF if kind == "clinic" else WITHOUT_VF] = own
        files = [file for file in files if file not in own]
    edges = np.rint(np.cumsum([0, *sizes]) * len(files) / sum(sizes)).astype(int)
    return sites | {f"{kind}-{i + 1:02}": files[edges[i] : edges[i + 1]] for i in range(len(sizes))}
