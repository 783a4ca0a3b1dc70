"""Which labelled recordings a server checks its candidates on."""

import os
from collections.abc import Sequence, Set
from pathlib import Path

from fed_ecg.config import Config, Synthetic
from fed_ecg.federation.guard import Reference
from fed_ecg.recordings.annotated import filed
from fed_ecg.recordings.databases import DS1, mitdb_records
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.folders import Filed
from fed_ecg.recordings.synthetic import synthetic_records
from fed_ecg.training.pretraining import public_cohort

SYNTHETIC = Synthetic(public_records=8, patients=1, minutes=5)  # where no real records are at hand


def default_reference(
    config: Config,
    data: Path | None,
    pretrained_on: Sequence[Filed],
    scored: Set[str] = frozenset(),
) -> Reference | None:
    """Prepare DS1 where it is at hand, and else synthetic patients. Nothing is downloaded.

    `pretrained_on` is empty if S⁰ was loaded from a file. Recordings with a fingerprint among the
    `scored` are left out, since no test label may choose a model.
    """
    if not _is_needed(config):
        return None
    if pretrained_on:
        name = "synthetic patients" if config.synthetic else "DS1"
        return reference_of(config, name, pretrained_on, pretrained_on)
    if not config.synthetic and (data or os.environ.get("FED_ECG_DATA")):
        files = [filed(record) for record in mitdb_records(DS1, data)]
        if all(file.path.is_file() for file in files):
            files = [file for file in files if scored.isdisjoint(fingerprints(file.open()[0]))]
            if files:
                return reference_of(config, "DS1", files)
    made = config.synthetic or SYNTHETIC
    records = synthetic_records(range(made.public_records), made.minutes)
    return reference_of(config, "synthetic patients", [filed(record) for record in records])


def reference_of(
    config: Config, name: str, files: Sequence[Filed], pretrained_on: Sequence[Filed] = ()
) -> Reference | None:
    """Prepare a reference, if the config has a use for one.

    The recordings that S⁰ was `pretrained_on` are replayed, though only in variations.
    """
    if not _is_needed(config):
        return None
    recordings = public_cohort(config, files).taught
    if not (config.rhythms and pretrained_on):
        return Reference(name, recordings)
    public = public_cohort(config, pretrained_on)
    return Reference(name, recordings, public.pools_of(False), public.evidence("beats"))


def _is_needed(config: Config) -> bool:
    return config.guards and config.rounds.limit > 0
