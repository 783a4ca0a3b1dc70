"""From a user's choices to the config, the records and the folder of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from fed_ecg.config import Config, load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.simulation.leakage import Seen, check_unseen, seen_by
from fed_ecg.recordings.annotated import AnnotatedRecord, filed, read_annotated
from fed_ecg.recordings.databases import DS1, DS2, folder_records, mitdb_records
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.folders import Filed
from fed_ecg.recordings.synthetic import synthetic_records


@dataclass(frozen=True)
class Choices:
    """The options of `fed-ecg run`, which are also the run-config keys of `flwr run`."""

    config: str | Path = "default"
    data: Path | None = None
    clients: Path | None = None
    seed: int | None = None
    out: Path | None = None

    @classmethod
    def from_run_config(cls, values: Mapping[str, Any]) -> Self:
        paths = (
            Path(values[key]).expanduser() if values[key] else None
            for key in ("data", "clients", "out")
        )
        data, clients, out = paths
        return cls(
            values["config"], data, clients, None if values["seed"] == -1 else values["seed"], out
        )

    def to_run_config(self) -> dict[str, Any]:
        paths = {"data": self.data, "clients": self.clients, "out": self.out}
        return {
            "config": str(self.config),
            "seed": -1 if self.seed is None else self.seed,
            **{key: str(path.resolve()) if path else "" for key, path in paths.items()},
        }


@dataclass(frozen=True)
class Plan:
    config: Config
    public: list[Filed]
    patients: list[Path]
    out: Path
    private: bool  # whether the patients are the user's own

    def check_records(self) -> dict[Path, range]:
        """Fail now, not after pretraining, on a record that can't be used.

        Return the samples of each patient that will be scored.
        """
        model, spans = self.config.pretraining.model_file, {}
        seen = (
            seen_by(model)
            if model
            else [Seen(x.path.stem, fingerprints(x.open()[0])) for x in self.public]
        )
        for path in self.patients:
            record = read_annotated(path, self.config.patients.lead)
            spans[path] = record.test_span(self.config.patients)
            _check_signal(record)
            if path.name.lower() in ("public", "shared"):
                raise FedEcgError(f"record {path} would share its model's file name; rename it")
            check_unseen(path, fingerprints(record.recording), seen, model)
        return spans


def make_plan(choices: Choices) -> Plan:
    config = load_config(choices.config, **({} if choices.seed is None else {"seed": choices.seed}))
    out = unused_folder(choices.out, config.name)
    clients = folder_records(choices.clients) if choices.clients else None
    public, patients = built_in_records(config, choices.data, with_patients=not clients)
    patients = clients or patients
    if (config.patients.count or 0) > len(patients):
        raise FedEcgError(f"patients.count (N) is more than the {len(patients)} records there are")
    return Plan(config, public, patients[: config.patients.count], out, private=bool(clients))


def built_in_records(
    config: Config, data: Path | None, with_patients: bool
) -> tuple[list[Filed], list[Path]]:
    """Return the public records and the patients: DS1 and DS2, or synthetic ones."""
    if made := config.synthetic:
        count = made.public_records
        records = synthetic_records(range(count + made.patients * with_patients), made.minutes)
    else:
        count = 0 if config.pretraining.model else len(DS1)
        names = DS1[:count] + DS2 * with_patients
        records = mitdb_records(names, data) if names else []
    public = [] if config.pretraining.model else records[:count]
    return [filed(record) for record in public], records[count:]


def federation_of(clients: int) -> str:
    """Return the `--federation-config` that gives `flwr run` a SuperNode for each client."""
    return f"num-supernodes={clients} client-resources-num-cpus=1"


def unused_folder(chosen: Path | None, name: str) -> Path:
    """Return the folder for new results, which must not hold earlier ones."""
    folder = (chosen or Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}")).resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise FedEcgError(f"{folder} exists and is not empty; choose another --out, or delete it")
    return folder


def _check_signal(record: AnnotatedRecord) -> None:
    recording = record.recording
    middles = np.quantile(record.beats.times, [0.1, 0.5, 0.9]) * recording.fs
    starts = np.clip(middles.astype(int), 0, recording.length - 1)
    samples = np.vstack([recording.read(at, min(at + 2000, recording.length)) for at in starts])
    if not (np.abs(np.diff(samples, axis=0)) > 0).any():
        raise FedEcgError(f"record {recording.name} is flat or empty at its beats; leave it out")
